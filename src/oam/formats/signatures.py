"""Tools and schemas in few tokens. Reading the prompt is most of a tool turn's time."""

import re
from collections import Counter
from collections.abc import Sequence

from oam.core.json import JSONObject, spaced
from oam.formats.words import stems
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
_SENTENCE_END = re.compile(r"""(?<=[a-z)'"]{2}\.) (?=[A-Z])""")
_SIGN = re.compile(r"[%$<>=#@*+/]")
# The mark after an optional parameter's name says this already.
_ASIDE = re.compile(
    r"^optional(?: parameter)?[.:,]\s*|\s*\(optional\)|,? if not (?:specified|provided)(?=[.)]|$)",
    re.IGNORECASE,
)
_FILLER = stems(
    "value string float integer list array specific specify particular desired optional required"
    " parameter provided must type supported allowed calculate calculation retrieve fetch search"
    " find input"
)


def signatures(tools: Sequence[Tool]) -> str:
    return "\n".join(map(_signature, tools))


def outline(shape: JSONObject) -> str:
    """A whole shape, with the definitions that it refers to."""
    return "\n".join([_described(shape), *_definitions(shape)])


def limits_in_words(node: JSONObject) -> list[str]:
    """And its default, unless the description speaks of one."""
    notes = [
        phrase.format(node[key])
        for key, phrase in _LIMITS.items()
        if key in node and (isinstance(node[key], str) or abs(node[key]) < _UNREMARKABLE)
    ]
    if (
        node.get("default") not in (None, "")
        and "default" not in node.get("description", "").lower()
    ):
        notes.append(f"default {spaced(node['default'])}")
    return notes


def _signature(tool: Tool) -> str:
    shape = tool.parameters.shape
    head = f"{tool.name}: {_one_line(tool.description)}" if tool.description else tool.name
    if "properties" not in shape or shape["additionalProperties"] is not False:
        return f"{head}\n- arguments: {outline(shape)}"
    known = stems(head) | _FILLER
    meanings = Counter(
        frozenset(stems(p.get("description", ""))) for p in shape["properties"].values()
    )
    lines = [head]
    for name, node in shape["properties"].items():
        description = node.get("description", "")
        # Two descriptions may differ in a small word alone, such as "from" and "to".
        if meanings[frozenset(stems(description))] == 1:
            description = _news(description, known | stems(f"{name} {_type(node)}"))
        mark = "" if name in shape["required"] else "?"
        lines.append(f"- {name}{mark}{_parameter(node | {'description': description})}")
    if "patternProperties" in shape:
        lines += [f"- {line}" for line in _members(shape | {"properties": {}})]
    return "\n".join([*lines, *_definitions(shape)])


def _news(description: str, known: set[str]) -> str:
    """The sentences that say more than the names, the type and the tool's description have."""
    sentences = _SENTENCE_END.split(_ASIDE.sub("", " ".join(description.split())))
    return " ".join(s for s in sentences if stems(s) - known or not s.isascii() or _SIGN.search(s))


def _parameter(node: JSONObject) -> str:
    """A described parameter is a string or a number unless it says otherwise."""
    kind, notes = _type(node), _notes(node)
    is_implied = kind == "string" or (kind in ("integer", "number") and node["description"])
    text = ", ".join(filter(None, ["" if is_implied else kind, notes]))
    return f": {text}" if text else ""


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
    """Without articles, outside quotations. Only the first `a` is sure to be one."""
    return _ARTICLE.sub(r"\1", " ".join(text.split()).removesuffix("."))
