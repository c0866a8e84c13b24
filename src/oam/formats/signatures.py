"""Tools and schemas in few tokens. Reading the prompt is most of a tool turn's time."""

import re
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
_ARTICLE = re.compile(r"""("[^"]*"|\B'[^']*'|`[^`]*`)|(?:^An? |(?<!\S)[Tt]he )(?=[a-z]{2})""")
_UNREMARKABLE = 10**15


def signatures(tools: Sequence[Tool]) -> str:
    return "\n".join(map(_signature, tools))


def json_schemas(tools: Sequence[Tool]) -> str:
    """The long form that other servers send, for comparison."""
    return spaced([tool.definition for tool in tools])


def outline(shape: JSONObject) -> str:
    """A whole shape, with the definitions that it refers to."""
    return "\n".join([_described(shape), *_definitions(shape)])


def _signature(tool: Tool) -> str:
    shape = tool.parameters.shape
    head = f"{tool.name}: {_one_line(tool.description)}" if tool.description else tool.name
    if "properties" not in shape or shape["additionalProperties"] is not False:
        return f"{head}\n- arguments: {outline(shape)}"
    return "\n".join(
        [head, *(f"- {line}" for line in _members(shape, one_a_line=True)), *_definitions(shape)]
    )


def _definitions(shape: JSONObject) -> list[str]:
    return [f"{name} = {_described(node)}" for name, node in shape.get("$defs", {}).items()]


def _members(node: JSONObject, *, one_a_line: bool = False) -> list[str]:
    lines = [
        f"{name}{'' if name in node['required'] else '?'}: "
        + _described(member, is_alone=one_a_line)
        for name, member in node["properties"].items()
    ]
    lines += [
        f"<name matching {pattern}>: {_described(member)}"
        for pattern, member in node.get("patternProperties", {}).items()
    ]
    if node["additionalProperties"] is not False:
        lines.append(f"<any name>: {_described(node['additionalProperties'])}")
    return lines


def _described(node: JSONObject, *, is_alone: bool = False) -> str:
    """`is_alone`: nothing follows on its line."""
    notes = [_one_line(node["description"])] if node.get("description") else []
    notes += [
        phrase.format(node[key])
        for key, phrase in _LIMITS.items()
        if key in node and (isinstance(node[key], str) or abs(node[key]) < _UNREMARKABLE)
    ]
    if node.get("default") is not None and "default" not in "".join(notes).lower():
        notes.append(f"default {spaced(node['default'])}")
    # A parameter is a string unless it says otherwise.
    if is_alone and notes and _type(node) == "string":
        return "; ".join(notes)
    return _type(node) + (f" ({'; '.join(notes)})" if notes else "")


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
    """Without articles, outside quotations. Only the first `a` is sure to be one."""
    return _ARTICLE.sub(r"\1", " ".join(text.split()).removesuffix("."))
