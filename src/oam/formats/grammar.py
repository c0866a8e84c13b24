"""Grammars, in llguidance's Lark syntax, for calls, structured answers and prose."""

import re
from collections.abc import Sequence

from llguidance import regex_to_lark

from oam.core.json import JSONObject, dumps, spaced
from oam.engine.vocabulary import Vocabulary
from oam.formats.families import THINKING_MARKERS
from oam.formats.family import CallSyntax
from oam.tools.tool import Tool

# Fixed spacing leaves no room for padding, and lets the engine jump over punctuation.
_JSON_OPTIONS = {
    "item_separator": ", ",
    "key_separator": ": ",
    "whitespace_flexible": False,
    "json_allow_general_unicode_escapes": True,
    "lenient": False,
}
_MAX_FREE_ORDER = 64  # the bits of a rule's parameter
_ANY = "(?s:.*)"
_FENCE = "```json\n"
_MARKER_STEM = 5


def answer_grammar(shape: JSONObject) -> str:
    return f"start: {_json(shape, shape)}"


def calls_grammar(
    tools: Sequence[Tool], syntax: CallSyntax, max_calls: int, vocabulary: Vocabulary
) -> str:
    more = ""
    if syntax.separator and max_calls > 1:
        more = f"({_literal(syntax.separator, vocabulary)} call){{0,{max_calls - 1}}}"
    opens, closes = (_literal(marker, vocabulary) for marker in (syntax.opens, syntax.closes))
    space = '" "?' if vocabulary.adds_space else ""
    start = f"start: {space} {opens} call {more} {closes}"
    return "\n".join([start, *_call_rules(tools, [syntax.arguments_key])])


def bare_calls_grammar(tools: Sequence[Tool], max_calls: int) -> str:
    """Calls as a model writes them when it forgets its markers: JSON, perhaps in a code fence."""
    more = f'(", " call){{0,{max_calls - 1}}}' if max_calls > 1 else ""
    start = f'start: {dumps(_FENCE)}? (call | "[" call {more} "]")'
    return "\n".join([start, *_call_rules(tools, ["arguments", "parameters"])])


def prose_grammar(
    tools: Sequence[Tool], syntax: CallSyntax, *, wary: bool, then: int | None
) -> str:
    """Any text without thinking or, where there are `tools`, calls. The token `then` may end it.

    If `wary`, it cannot even begin as a call does: barred from its own marker, a model that wants
    to call writes something like it.
    """
    banned = [_ANY + _escaped(marker) + _ANY for pair in THINKING_MARKERS for marker in pair]
    if tools:
        names = "|".join(_escaped(tool.name) for tool in tools)
        banned.append(rf'\s*(```(json)?\s*)?\[?\s*\{{\s*"name":\s*"({names})"{_ANY}')
        if marker := syntax.opens:
            banned.append(_ANY + _escaped(marker[: _MARKER_STEM + 1]) + _ANY)
        if start := (marker or "{")[:1] if wary else marker[:_MARKER_STEM]:
            banned.append(rf"\s*{_escaped(start)}{_ANY}")
    ending = "" if then is None else f"<[{then}]>?"
    return f"start: TEXT {ending}\nTEXT: /(?s:.+)/ & ~/{regex_to_lark('|'.join(banned), '')}/"


def _call_rules(tools: Sequence[Tool], arguments_keys: Sequence[str]) -> list[str]:
    keys = " | ".join(dumps(f', "{key}": ') for key in arguments_keys)
    calls = (f"{dumps(spaced(tool.name))} ({keys}) arguments{i}" for i, tool in enumerate(tools))
    rules = [rf'call: "{{\"name\": " ({" | ".join(calls)}) "}}"']
    for index, tool in enumerate(tools):
        rules += _arguments_rules(f"arguments{index}", tool.parameters.shape)
    return rules


def _arguments_rules(rule: str, shape: JSONObject) -> list[str]:
    """Required arguments in their order, then optional ones in any order, each at most once.

    With a fixed order, a model that starts at a later optional argument loses the earlier ones.
    """
    properties = shape.get("properties", {})
    optional = [name for name in properties if name not in shape["required"]]
    is_plain = shape.get("additionalProperties") is False and shape.keys().isdisjoint(
        ("patternProperties", "minProperties", "maxProperties")
    )
    if not is_plain or not 0 < len(optional) <= _MAX_FREE_ORDER:
        return [f"{rule}: {_json(shape, shape)}"]
    member = {name: f"{rule}_{index}" for index, name in enumerate(properties)}
    rules = [
        f"{member[name]}: {dumps(spaced(name) + ': ')} {_json(node, shape)}"
        for name, node in properties.items()
    ]
    rest = f"{rule}_rest"
    if required := [member[name] for name in properties if name not in optional]:
        first = ' ", " '.join(required) + f" {rest}::0x0"
    else:
        starts = (f"{member[name]} {rest}::{1 << bit:#x}" for bit, name in enumerate(optional))
        first = f"({' | '.join(starts)})?"
    further = (
        f'  | ", " {member[name]} {rest}::set_bit({bit}) %if bit_clear({bit})'
        for bit, name in enumerate(optional)
    )
    return [f'{rule}: "{{" {first} "}}"', *rules, f'{rest}::_: ""', *further]


def _json(node: JSONObject, root: JSONObject) -> str:
    definitions = {"$defs": root["$defs"]} if "$defs" in root and '"$ref"' in dumps(node) else {}
    return "%json " + dumps(node | definitions | {"x-guidance": _JSON_OPTIONS})


def _literal(text: str, vocabulary: Vocabulary) -> str:
    """A marker is a special token in one vocabulary and plain text in another."""
    parts = vocabulary.split(text)
    return " ".join(f"<[{part}]>" if isinstance(part, int) else dumps(part) for part in parts)


def _escaped(text: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)
