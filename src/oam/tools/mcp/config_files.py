"""Reads an MCP config file: JSON, JSON with comments, or YAML."""

import os
import re
from pathlib import Path

from oam.core.errors import OamError
from oam.core.files import parse_json, read_text
from oam.core.json import JSON
from oam.tools.mcp.servers import is_url

_YAML_SUFFIXES = (".yaml", ".yml")
SUFFIXES = (".json", ".jsonc", *_YAML_SUFFIXES)
# Each pattern also matches a whole string, so that nothing inside one is touched.
_STRING = r'("(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(_STRING + r"|//.*|/\*(?s:.*?)(?:\*/|\Z)")
_LAST_COMMA = re.compile(_STRING + r"|,(?=\s*[}\]])")


def is_config(text: str) -> bool:
    """Not so a command whose last argument happens to be such a file."""
    if is_url(text) or not text.lower().endswith(SUFFIXES):
        return False
    return os.path.isfile(text) or " " not in text  # noqa: PTH113 (Path's raises for a long name)


def read_config(path: str) -> JSON:
    text = read_text(path)
    if Path(path).suffix.lower() in _YAML_SUFFIXES:
        return _parse_yaml(text, path)
    return parse_json(_LAST_COMMA.sub(_blanked, _COMMENT.sub(_blanked, text)), path)


def _blanked(match: re.Match[str]) -> str:
    """An error then still names the right line and column."""
    return match[1] or re.sub(".", " ", match[0])


def _parse_yaml(text: str, path: str) -> JSON:
    import yaml

    class AsWritten(yaml.SafeLoader):
        """Values become arguments and variables, where 010 is not 8, and 1.10 not 1.1."""

    for kind in ("int", "float", "timestamp"):
        AsWritten.add_constructor(f"tag:yaml.org,2002:{kind}", lambda _, node: node.value)
    try:
        return yaml.load(text, AsWritten)
    except yaml.MarkedYAMLError as error:  # its own text quotes the line, which may hold a secret
        line = f", in line {error.problem_mark.line + 1}" if error.problem_mark else ""
        problem = f"{error.problem}{line}"
    except (yaml.YAMLError, RecursionError) as error:
        problem = str(error).partition("\n")[0]
    raise OamError("invalid_input", f"{path}: not valid YAML: {problem}")
