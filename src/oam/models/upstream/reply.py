"""Puts a chat completion together from its chunks."""

import re

from msgspec import Struct

from oam.core.calls import ToolCall, new_call_id
from oam.core.events import Usage
from oam.core.json import JSON, dumps, loads, well_formed
from oam.core.stops import split_at_stop

_THINKS, _THOUGHT = "<think>", "</think>"
_CALL_STARTS = ("<tool_call", "<function", "<|tool", "<|python", "[TOOL_CALLS]", '{"name"')
_NOISE = re.compile(r"\A(```(json)?)?(\[(?=\{|\Z))?")


def names_the_marker(messages: JSON) -> bool:
    """A reply to these may well hold the closing marker as text."""
    return _THOUGHT in dumps(messages)


class _Function(Struct):
    name: str | None = None
    arguments: JSON = None


class _CallPart(Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None


class _Message(Struct):
    content: str | None = None
    reasoning_content: str | None = None
    reasoning: JSON = None
    refusal: str | None = None
    tool_calls: list[_CallPart] | None = None


class _Choice(Struct):
    delta: _Message | None = None
    message: _Message | None = None
    finish_reason: str | None = None


class _Details(Struct):
    cached_tokens: int | None = None
    reasoning_tokens: int | None = None


class _Usage(Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: _Details | None = None
    completion_tokens_details: _Details | None = None


class Chunk(Struct):
    """Also a whole reply, from a server that will not stream."""

    choices: list[_Choice] | None = None
    usage: _Usage | None = None
    error: JSON = None


class _Draft(Struct):
    index: int | None
    id: str | None
    name: str = ""
    arguments: JSON = ""


class Reply:
    def __init__(self) -> None:
        self.may_begin_in_thought = False
        """A template may open the thought itself, so that only the closing marker arrives."""
        self.holds_text = False
        """Until it is clear whether the text is such a thought."""
        self.began_in_thought = False
        self.text = ""
        """Without a thought that leads it."""
        self.thought = ""
        self.refusal = ""
        self.finish_reason: str | None = None
        self.usage: Usage | None = None
        self._start = ""  # the text while it may still be a thought
        self._drafts: list[_Draft] = []

    @property
    def has_calls(self) -> bool:
        return bool(self._drafts)

    def add(self, chunk: Chunk) -> None:
        if (usage := chunk.usage) and usage.prompt_tokens:
            cached = usage.prompt_tokens_details and usage.prompt_tokens_details.cached_tokens
            thought = (usage.completion_tokens_details or _Details()).reasoning_tokens
            written = usage.completion_tokens or 0
            self.usage = Usage(usage.prompt_tokens, cached or 0, written, thought or 0)
        for choice in (chunk.choices or [])[:1]:
            message = choice.delta or choice.message or _Message()
            self.finish_reason = choice.finish_reason or self.finish_reason
            if isinstance(thought_text := message.reasoning_content or message.reasoning, str):
                self.thought += well_formed(thought_text)
            self._add_text(message.content or "")
            self.refusal += message.refusal or ""
            for part in message.tool_calls or ():
                self._add_call(part)

    def calls(self) -> list[ToolCall] | None:
        """None if one of them has no name, or arguments that are not a JSON object."""
        calls = []
        for draft in self._drafts:
            arguments = draft.arguments or {}
            try:
                if isinstance(arguments, str):
                    arguments = loads(arguments, last_key_wins=True)
            except ValueError:
                return None
            if not (draft.name and isinstance(arguments, dict)):
                return None
            calls.append(ToolCall(new_call_id(), draft.name, arguments))
        return calls

    def cut_off_in_thought(self) -> None:
        """The limit fell before the closing marker, so all that came is thought."""
        if self._may_be_thought(self.text):
            self.thought, self.text = self.text.strip(), ""

    @property
    def may_be_call_text(self) -> bool:
        """So far, the text could be the start of a call that the server has not recognized."""
        start = self._bare_start()
        return any(mark.startswith(start[: len(mark)]) for mark in (*_CALL_STARTS, "```json"))

    @property
    def is_call_text(self) -> bool:
        return self._bare_start().startswith(_CALL_STARTS)

    def _bare_start(self) -> str:
        start = "".join(self.text[:100].split())
        return "" if "```json".startswith(start) else _NOISE.sub("", start)

    def _add_text(self, piece: str) -> None:
        piece = well_formed(piece)
        if self.text and not self._closes_a_thought(self.text, piece):
            self.text += piece
            return
        before, self.text = self.text or self._start, ""
        self.began_in_thought = self.began_in_thought or self._closes_a_thought(before, piece)
        self._start = before + piece
        start = self._start.lstrip()
        if self.began_in_thought or start.startswith(_THINKS):
            thought, rest, _ = split_at_stop(start.removeprefix(_THINKS), [_THOUGHT])
            self.thought = thought.strip()
            self.text = rest.partition(_THOUGHT)[2].lstrip("\n")
        elif start and (self.finish_reason or not (_THINKS.startswith(start) or self._waits)):
            self.text = self._start

    @property
    def _waits(self) -> bool:
        return self.holds_text and self._may_be_thought(self._start)

    def _may_be_thought(self, text: str) -> bool:
        is_json = text[:100].lstrip().startswith(("{", "["))
        return self.may_begin_in_thought and not (self.thought or self.began_in_thought or is_json)

    def _closes_a_thought(self, before: str, piece: str) -> bool:
        """A marker that is quoted, or that follows its opening one, is being written about."""
        if _THOUGHT not in before[1 - len(_THOUGHT) :] + piece:
            return False
        thought = (before + piece).partition(_THOUGHT)[0]
        is_mentioned = _THINKS in thought or thought.endswith(("`", '"', "'"))
        return self._may_be_thought(thought) and not is_mentioned

    def _add_call(self, part: _CallPart) -> None:
        """Some servers give every call the index 0, and some give none."""
        function = part.function or _Function()
        same = [draft for draft in self._drafts if draft.index == part.index]
        if not same or (function.name and same[-1].name and (part.id or 0) != same[-1].id):
            same = [_Draft(part.index, part.id)]
            self._drafts += same
        draft = same[-1]
        draft.name = function.name or draft.name
        if isinstance(function.arguments, str) and isinstance(draft.arguments, str):
            draft.arguments += function.arguments
        elif function.arguments is not None:
            draft.arguments = function.arguments
