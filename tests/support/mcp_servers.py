"""The canned MCP server, as a command and as a config's entry."""

import json
import shlex
import sys
from pathlib import Path

CANNED = str(Path(__file__).with_name("mcp_canned.py"))


def listing(*names, **hints):
    """`hints` gives further tools, with their annotations."""
    tools = [
        {"name": name, "description": "A tool.", "annotations": annotations}
        | {"inputSchema": {"type": "object", "additionalProperties": True}}
        for name, annotations in (dict.fromkeys(names) | hints).items()
    ]
    return {"tools/list": {"tools": tools}}


def canned(results):
    return shlex.join([sys.executable, CANNED, json.dumps(results)])


def entry(results, *arguments, **keys):
    return {"command": sys.executable, "args": [CANNED, json.dumps(results), *arguments]} | keys
