"""Reads the calls in output that a call grammar has shaped."""

import functools
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress

from oam.core.calls import ToolCall, new_call_id
from oam.core.errors import OamError
from oam.core.json import JSON, JSONObject, loads, spaced
from oam.families.literals import Cursor
from oam.families.syntax import CALL_ID, CALL_ID_PATTERN, CallSyntax, JsonArguments, Parameters
from oam.schema.shape import alternatives, type_of

_NAME = re.compile(r"[\w.-]+", re.ASCII)


def parse_calls(
    text: str, syntaxes: Sequence[CallSyntax], shapes: Mapping[str, JSONObject]
) -> list[ToolCall]:
    """By the first syntax that fits. `shapes` holds each tool's parameters, by its name."""
    errors = []
    for syntax in syntaxes:
        try:
            return _RoundReader(text, syntax, shapes).calls()
        except (ValueError, RecursionError) as error:
            errors.append(error)
    raise OamError("generation_failed", f"the model's call cannot be read: {errors[0]}")


class _RoundReader:
    def __init__(self, text: str, syntax: CallSyntax, shapes: Mapping[str, JSONObject]) -> None:
        self._cursor = Cursor(text)
        self._syntax = syntax
        self._shapes = shapes

    def calls(self) -> list[ToolCall]:
        syntax = self._syntax
        if not syntax.opens.startswith(" "):
            self._cursor.take(" ")  # SentencePiece's
        self._expect(syntax.opens)
        calls = [self._call()]
        while syntax.separator is not None and self._take(syntax.separator):
            calls.append(self._call())
        self._expect(syntax.closes)
        self._cursor.take(syntax.gap)
        if not self._cursor.is_at_end:
            raise ValueError(f"text follows the call at character {self._cursor.at}")
        return calls

    def _call(self) -> ToolCall:
        name, style = self._cursor.match(_NAME), self._syntax.arguments
        if not name or name[0] not in self._shapes:
            raise ValueError(f"no tool's name ends at character {self._cursor.at}")
        if isinstance(style, JsonArguments):
            self._expect(style.after_name)
            arguments = self._cursor.json()
        else:
            # The way through JSON applies its limits on depth and on numbers.
            arguments = loads(spaced(self._parameters(style, self._shapes[name[0]])))
        if not isinstance(arguments, dict):
            raise ValueError(f"the arguments of {name[0]} are no object")
        return ToolCall(new_call_id(), name[0], arguments)

    def _parameters(self, style: Parameters, shape: JSONObject) -> JSONObject:
        if self._ends_the_call(style.without_any):
            self._expect(style.without_any)
            return {}
        declared: dict[str, list[JSONObject]] = {}
        for branch in alternatives(shape, shape):
            for key, node in branch.get("properties", {}).items():
                declared.setdefault(key, []).extend(alternatives(node, shape))
        self._expect(style.before_first)
        arguments = {}
        while True:
            key = self._key(style, declared)
            if style.after_value:
                text = self._cursor.until(style.after_value)
                nodes = declared.get(key) or _undeclared(shape)
                arguments[key] = _unquoted_value(text, style, nodes)
            else:
                arguments[key] = self._cursor.literal(style.literals)
            if self._ends_the_call(style.after_last):
                self._expect(style.after_last)
                return arguments
            self._expect(style.between)

    def _key(self, style: Parameters, declared: Mapping[str, object]) -> str:
        for key in sorted(declared, key=len, reverse=True):
            if self._cursor.take(key + style.after_key):
                return key
        return self._cursor.until(style.after_key)

    def _ends_the_call(self, text: str) -> bool:
        """Whether `text` comes next, and after it the next call or the round's end."""
        endings = [self._syntax.closes, self._syntax.separator]
        return any(
            _pattern(text + ending).match(self._cursor.text, self._cursor.at)
            for ending in endings
            if ending is not None
        )

    def _take(self, text: str) -> bool:
        return self._cursor.match(_pattern(text)) is not None

    def _expect(self, text: str) -> None:
        if not self._take(text):
            self._cursor.expect(text)


@functools.lru_cache(maxsize=256)
def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(re.escape(text).replace(CALL_ID, CALL_ID_PATTERN))


def _undeclared(shape: JSONObject) -> list[JSONObject]:
    """What the value of a key that no `properties` names may be."""
    nodes = []
    for branch in alternatives(shape, shape):
        others = [*branch.get("patternProperties", {}).values()]
        others.append(branch.get("additionalProperties", {}))
        for node in others:
            if node is not False:
                nodes += alternatives(node, shape)
    return nodes


def _unquoted_value(text: str, style: Parameters, nodes: Sequence[JSONObject]) -> JSON:
    """Only the schema tells the number 7 from the string "7" where strings have no quotes."""
    if any(text in node.get("enum", ()) for node in nodes):
        return text
    with suppress(ValueError):
        cursor = Cursor(text)
        value = cursor.literal(style.literals)
        is_allowed = any(_allows_type(node, value) for node in nodes)
        if cursor.is_at_end and is_allowed and not isinstance(value, str):
            return value
    return text


def _allows_type(node: JSONObject, value: JSON) -> bool:
    if "enum" in node:
        return value in node["enum"]
    if node.get("type") in ("number", "integer"):
        return type_of(value) in ("number", "integer")
    return node.get("type") in (None, type_of(value))
