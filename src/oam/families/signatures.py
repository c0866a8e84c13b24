"""Tools and schemas in few tokens, since prefill is most of a tool turn's time.

Only JSON Schema's punctuation is saved. Every word of a description stays.
"""

from collections.abc import Sequence

from oam.core.json import JSONObject, spaced
from oam.schema.shape import definition_name
from oam.tools.tool import Tool

_LIMITS = {
    "minimum": ">= {}",
    "exclusiveMinimum": "> {}",
    "maximum": "<= {}",
    "exclusiveMaximum": "< {}",
    "multipleOf": "multiple of {}",
    "format": "{}",
    "pattern": "matching {}",
    "minLength": "at least {} characters",
    "maxLength": "at most {} characters",
    "minItems": "at least {} items",
    "maxItems": "at most {} items",
}
_FORMATS = {
    "date": "YYYY-MM-DD",
    "time": "HH:MM:SS and then Z or +HH:MM",
    "date-time": "YYYY-MM-DDTHH:MM:SS and then Z or +HH:MM",
    "duration": "ISO 8601 duration, such as P2D or PT1H30M",
    "uri": "URI with its scheme",
}
"""Told only a format's name, a model copies "14/01/2026", and the grammar makes 1401 of it."""
_UNREMARKABLE = 10**15


def signatures(tools: Sequence[Tool]) -> str:
    return "\n".join(map(_signature, tools))


def outline(shape: JSONObject) -> str:
    """A whole shape, with the definitions that it refers to."""
    return "\n".join([_described(shape), *_definitions(shape)])


def limits_in_words(node: JSONObject) -> list[str]:
    """And its default."""
    if node.get("format") in _FORMATS:
        node = node | {"format": _FORMATS[node["format"]]}
    notes = [
        phrase.format(node[key])
        for key, phrase in _LIMITS.items()
        if key in node and (isinstance(node[key], str) or abs(node[key]) < _UNREMARKABLE)
    ]
    default = node.get("default")
    if default not in (None, ""):
        notes.append(f"default {spaced(default)}")
    return notes


def _signature(tool: Tool) -> str:
    shape = tool.parameters.shape
    head = f"{tool.name}: {_one_line(tool.description)}" if tool.description else tool.name
    if "properties" not in shape or shape["additionalProperties"] is not False:
        return f"{head}\n- arguments: {outline(shape)}"
    lines = [head]
    for name, node in shape["properties"].items():
        mark = "" if name in shape["required"] else "?"
        lines.append(f"- {name}{mark}{_parameter(node)}")
    if "patternProperties" in shape:
        lines += [f"- {line}" for line in _members(shape | {"properties": {}})]
    return "\n".join([*lines, *_definitions(shape)])


def _parameter(node: JSONObject) -> str:
    """A described parameter is a string or a number unless it says otherwise."""
    kind, notes = _type(node), _notes(node)
    is_described_number = kind in ("integer", "number") and node.get("description")
    if kind == "string" or is_described_number:
        return f": {notes}" if notes else ""
    return f": {kind}, {notes}" if notes else f": {kind}"


def _definitions(shape: JSONObject) -> list[str]:
    return [f"{name} = {_described(node)}" for name, node in shape.get("$defs", {}).items()]


def _members(node: JSONObject) -> list[str]:
    lines = [
        f"{name}{'' if name in node['required'] else '?'}: {_described(member)}"
        for name, member in node["properties"].items()
    ]
    lines += [
        f"<name matching {pattern}>: {_described(member)}"
        for pattern, member in node.get("patternProperties", {}).items()
    ]
    if node["additionalProperties"] is not False:
        lines.append(f"<any name>: {_described(node['additionalProperties'])}")
    return lines


def _described(node: JSONObject) -> str:
    return _type(node) + (f" ({notes})" if (notes := _notes(node)) else "")


def _notes(node: JSONObject) -> str:
    description = _one_line(node.get("description", ""))
    return "; ".join(filter(None, [description, *limits_in_words(node)]))


def _type(node: JSONObject) -> str:
    if "$ref" in node:
        return definition_name(node)
    if "enum" in node:
        return " | ".join(map(spaced, node["enum"]))
    if "anyOf" in node:
        return " | ".join(map(_described, node["anyOf"]))
    if "prefixItems" in node:
        return f"[{', '.join(map(_described, node['prefixItems']))}]"
    if "items" in node:
        return f"list of {_described(node['items'])}" if node["items"] else "list"
    if "properties" in node:
        return f"{{{', '.join(_members(node))}}}"
    return str(node.get("type", "any"))


def _one_line(text: str) -> str:
    return " ".join(text.split()).removesuffix(".")
