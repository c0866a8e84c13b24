"""The `apfel` command: another tool's flags, variables and output over `oam`'s own code."""

VERSION = "1.8.4"
"""The release of apfel whose interface this has."""
MODEL = "apple-foundationmodel"
