"""Terminals for strings that are not JSON's. For those, llguidance has rules of its own."""

import re

from oam.core.json import JSONObject
from oam.decoding.lark import ANY_TEXT, objection, regex

_TOKEN = re.compile(r"\\.|\[(?:\\.|[^\]\\])*\]|.", re.DOTALL)
_DATE = (
    r"\d{4}-((0[13578]|1[02])-(0[1-9]|[12]\d|3[01])|(0[469]|11)-(0[1-9]|[12]\d|30)"
    r"|02-(0[1-9]|[12]\d))"
)
_CLOCK = r"([01]\d|2[0-3]):[0-5]\d"
_TIME = rf"{_CLOCK}:[0-5]\d(\.\d+)?(Z|[+-]{_CLOCK})"
_OCTET = r"(25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_LABEL = "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"
_FORMATS = {
    "date": _DATE,
    "time": _TIME,
    "date-time": f"{_DATE}T{_TIME}",
    "duration": r"P(\d+[YMWD])*(T(\d+[HMS])+)?",
    "email": rf"[\w.!#$%&'*+/=?^`{{|}}~-]+@{_LABEL}(\.{_LABEL})*",
    "hostname": rf"{_LABEL}(\.{_LABEL})*",
    "ipv4": rf"{_OCTET}(\.{_OCTET}){{3}}",
    "ipv6": "[0-9a-fA-F:.]{2,45}",
    "uuid": "[0-9a-fA-F]{8}(-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}",
    "uri": "[a-zA-Z][a-zA-Z0-9+.-]*:[!#-;=?-~]*",
}
"""Each takes all that is valid and little else. Validation afterwards has the last word."""


def string_limits(node: JSONObject) -> list[str]:
    """Regular expressions that the whole of the string's text must match."""
    limits = []
    if "minLength" in node or "maxLength" in node:
        limits.append(regex(f"(?s:.{{{node.get('minLength', 0)},{node.get('maxLength', '')}}})"))
    if node.get("format") in _FORMATS:
        limits.append(regex(_FORMATS[node["format"]]))
    if "pattern" in node:
        pattern = regex(_whole(node["pattern"]))
        if not objection(f"start: {pattern}"):
            limits.append(pattern)
    return limits


def _whole(pattern: str) -> str:
    """A schema's pattern may match anywhere, unless it is anchored."""
    branches = []
    for branch in _branches(pattern):
        start = "" if branch.startswith("^") else ANY_TEXT
        is_anchored = branch.endswith("$") and not branch.endswith(r"\$")
        inner = branch[:-1] if is_anchored else branch
        branches.append(f"{start}({inner.removeprefix('^')}){'' if is_anchored else ANY_TEXT}")
    return "|".join(branches)


def _branches(pattern: str) -> list[str]:
    """Split at each `|` that stands outside groups and classes."""
    branches, depth = [""], 0
    for token in _TOKEN.findall(pattern):
        if token == "(":
            depth += 1
        elif token == ")":
            depth -= 1
        if token == "|" and depth == 0:
            branches.append("")
        else:
            branches[-1] += token
    return branches
