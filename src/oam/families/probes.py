"""Learns a model's call syntax from its chat template, by rendering made-up calls."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from oam.core.calls import ToolCall
from oam.core.errors import OamError
from oam.core.json import JSONObject, spaced
from oam.families.known import THINKING_MARKERS
from oam.families.parsing import parse_calls
from oam.families.syntax import (
    CALL_ID,
    MARKER,
    PYTHON_LITERALS,
    CallSyntax,
    JsonArguments,
    Literals,
    Parameters,
)
from oam.families.template import ChatTemplate, calls_message, message
from oam.tools.tool import Tool

QUESTION = message("user", "QUESTION")
_FIRST, _SECOND = "probe_one", "probe_two"
_OPEN = {"type": "object", "additionalProperties": True}
TOOLS = [Tool(name, "DESCRIPTION", _OPEN | {"properties": {}}) for name in (_FIRST, _SECOND)]
DEFINITIONS = [tool.definition for tool in TOOLS]
_NUMBERS = {"key_b": 7001, "key_a": 7002}
_MIXED = {"text": "a b", "flag": True, "items": ["c", 1.5], "object": {"inner": "d"}}
_UNIT = re.compile(f"{MARKER.pattern}|.", re.DOTALL)


class _Unlearnable(Exception):
    """The template does not render calls, or not in a way that a `CallSyntax` can hold."""


def probe_call(arguments: JSONObject, name: str = _FIRST) -> ToolCall:
    return ToolCall(CALL_ID, name, arguments)


class Replies:
    """What the model would have to write for the template to render a reply so.

    `ends` are the texts of the tokens that end a reply.
    """

    def __init__(self, template: ChatTemplate, ends: Sequence[str]) -> None:
        self._template = template
        self._ends = ends
        answered = self._rendered(message("assistant", "ANSWER"))
        before_answer, _, self._after_answer = answered.partition("ANSWER")
        called = self._rendered(calls_message([probe_call({})]))
        self.start = _common_start(before_answer, called) if _FIRST in called else before_answer
        """From the question to the point at which an answer and a call part ways."""
        self.answer_opens = _without_thought(before_answer.removeprefix(self.start)).strip()
        """What an answer alone begins with, such as the name of a channel."""

    def calling(self, *calls: ToolCall) -> str:
        text = self._rendered(calls_message(calls)).removeprefix(self.start)
        text = _without_thought(text)
        for end in filter(None, self._ends):
            text = text.partition(end)[0]
        return text.removesuffix(self._after_answer).strip("\n")

    def _rendered(self, reply: JSONObject) -> str:
        text = self._template.try_render(
            [QUESTION, reply], DEFINITIONS, add_generation_prompt=False
        )
        return text.rpartition("QUESTION")[2]


def learned_syntax(replies: Replies) -> CallSyntax | None:
    """None unless the syntax reads back a call that it was not learned from."""
    try:
        single = _single_call(replies)
    except _Unlearnable:
        return None
    mixed, empty = probe_call(_MIXED), probe_call({}, _SECOND)
    if not _reads_back(single, replies, [mixed]):
        return None
    try:
        _, between, _ = _around(replies.calling(probe_call({}), empty), _FIRST, _SECOND)
    except _Unlearnable:
        return single
    several = replace(single, separator=between.removeprefix(single.arguments.write({})))
    return several if _reads_back(several, replies, [mixed, empty, mixed]) else single


def _single_call(replies: Replies) -> CallSyntax:
    opens, after_name = _around(replies.calling(probe_call({})), _FIRST)
    if not opens.strip():  # nothing would tell a call from an answer that begins with its name
        raise _Unlearnable
    text = replies.calling(probe_call(_NUMBERS))
    for numbers in (_NUMBERS, dict(sorted(_NUMBERS.items()))):
        if spaced(numbers) in text:
            _, before_object, closes = _around(text, _FIRST, spaced(numbers))
            return CallSyntax(opens=opens, arguments=JsonArguments(before_object), closes=closes)

    keys = sorted(_NUMBERS, key=text.find)
    landmarks = [part for key in keys for part in (key, str(_NUMBERS[key]))]
    _, before_first, after_key, between, _, after_last = _around(text, _FIRST, *landmarks)
    closes = _common_end(after_last, after_name)
    after_last = after_last.removesuffix(closes)
    string = replies.calling(probe_call({"key_a": "STRING"}))
    quote = _around(string, f"key_a{after_key}", "STRING")[1]
    after_value = "" if quote else _first_tag(between)
    parameters = Parameters(
        before_first=before_first,
        after_key=after_key,
        after_value=after_value,
        between=between.removeprefix(after_value),
        after_last=after_last.removeprefix(after_value),
        without_any=after_name.removesuffix(closes),
        literals=_literals(replies, after_key, quote),
        sorts_keys=keys != [*_NUMBERS],
    )
    return CallSyntax(opens=opens, arguments=parameters, closes=closes)


def _literals(replies: Replies, after_key: str, string_quote: str) -> Literals:
    text = replies.calling(probe_call({"key_a": {"inner": [7001, 7002]}}))
    _, key_quote, after_inner, comma, _ = _around(
        text, f"key_a{after_key}{{", "inner", "[7001", "7002"
    )
    if "[True]" in replies.calling(probe_call({"key_a": [True]})):
        return PYTHON_LITERALS
    colon = after_inner.removeprefix(key_quote)
    return Literals(string_quote or key_quote, comma, colon, quotes_keys=bool(key_quote))


def _reads_back(syntax: CallSyntax, replies: Replies, calls: list[ToolCall]) -> bool:
    shapes = {tool.name: tool.parameters.shape for tool in TOOLS}
    try:
        read = parse_calls(replies.calling(*calls), [syntax], shapes)
    except OamError:
        return False
    return [(c.name, c.arguments) for c in read] == [(c.name, c.arguments) for c in calls]


def _without_thought(text: str) -> str:
    """The prompt holds the empty thought that some templates begin a reply with."""
    for markers in THINKING_MARKERS:
        for marker in markers:
            text = text.rpartition(marker)[2]
    return text


def _around(text: str, *landmarks: str) -> list[str]:
    """The text before the first landmark, between each two, and after the last."""
    parts = []
    for landmark in landmarks:
        before, found, text = text.partition(landmark)
        if not found:
            raise _Unlearnable
        parts.append(before)
    return [*parts, text]


def _first_tag(text: str) -> str:
    """With the white space before it."""
    found = re.match(rf"\s*(?:{MARKER.pattern})", text)
    if not found:
        raise _Unlearnable
    return found[0]


def _common_start(first: str, second: str) -> str:
    return "".join(_shared(_UNIT.findall(first), _UNIT.findall(second)))


def _common_end(first: str, second: str) -> str:
    return "".join(_shared(_UNIT.findall(first)[::-1], _UNIT.findall(second)[::-1])[::-1])


def _shared(first: list[str], second: list[str]) -> list[str]:
    """The units that both begin with. A marker is one unit, so that none is cut in two."""
    shared = []
    for unit, other in zip(first, second, strict=False):
        if unit != other:
            break
        shared.append(unit)
    return shared
