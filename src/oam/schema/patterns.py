"""Rewrites regular expressions that JavaScript or Python accept, and our libraries do not."""

import re

from oam.core.json import JSON

_TOKEN = re.compile(r"\\[wdsWDS]-(?!\])|-(?=\\[wdsWDS])|\\.|\{,\d+\}", re.DOTALL)
_DATA = ("const", "enum", "default", "examples")


def with_portable_patterns(node: JSON, *, holds_names: bool = False) -> JSON:
    """A copy of a schema document that means the same."""
    if isinstance(node, list):
        return [with_portable_patterns(item) for item in node]
    if not isinstance(node, dict):
        return node
    copy = {}
    for key, value in node.items():
        if holds_names:
            copy[key] = with_portable_patterns(value)
        elif key == "pattern" and isinstance(value, str):
            copy[key] = _portable(value)
        elif key == "patternProperties" and isinstance(value, dict):
            copy[key] = {_portable(name): with_portable_patterns(v) for name, v in value.items()}
        elif key in _DATA:
            copy[key] = value
        else:
            copy[key] = with_portable_patterns(value, holds_names=key == "properties")
    return copy


def _portable(pattern: str) -> str:
    def rewritten(match: re.Match[str]) -> str:
        token = match[0]
        if token.startswith("{"):
            return "{0" + token[1:]
        if token.endswith("-") and token != r"\-":  # in [\w-.] the dash is no range
            return token[:-1] + r"\-"
        return "$" if token == r"\Z" else token

    return _TOKEN.sub(rewritten, pattern)
