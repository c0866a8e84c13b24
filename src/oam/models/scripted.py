"""A model that plays back a script, for tests and for building integrations without weights."""

import asyncio
import math
import re
from collections.abc import AsyncGenerator, Iterator
from itertools import chain, repeat
from typing import Annotated

from msgspec import UNSET, Meta, Struct, UnsetType

from oam.core.calls import ToolCall, new_call_id
from oam.core.errors import ModelErrorCode, OamError
from oam.core.events import Usage
from oam.core.json import JSON, JSONObject, Place, dumps
from oam.core.transcript import request_text, results_so_far
from oam.families.step import Step
from oam.models.estimate import estimated_input, estimated_tokens
from oam.models.model import DEFAULT_CONTEXT_SIZE, Delta, ModelInfo, StepEnd, overflow_error

SCRIPTED = "scripted (OAM_SCRIPT)"
_KINDS = ("text", "toolCalls", "json", "template", "error")


class _Call(Struct):
    name: str
    arguments: JSONObject | None = None
    id: Annotated[str, Meta(min_length=1)] | None = None


class _Line(Struct, rename="camel"):
    text: str | None = None
    thought: str = ""
    chunks: Annotated[int, Meta(ge=1)] = 3
    tool_calls: Annotated[list[_Call], Meta(min_length=1)] | None = None
    json: JSON | UnsetType = UNSET
    template: str | None = None
    error: ModelErrorCode | None = None
    message: str | None = None
    delay_ms: Annotated[int, Meta(ge=0, le=10**12)] = 0


class _Script(Struct):
    steps: list[JSONObject] = []
    fallback: JSONObject | None = None


class ScriptedModel:
    """`script` is a list of steps, or `{"steps": […], "fallback": step}`."""

    def __init__(
        self, script: JSON, *, context_size: int | None = None, source: str | Place = "script"
    ) -> None:
        # A script cannot answer an objection, so it gets guards only where they are asked for.
        size = context_size or DEFAULT_CONTEXT_SIZE
        self.info = ModelInfo(
            SCRIPTED, size, takes_prefill=True, sees_images=True, thinks=True, guards=()
        )
        place = steps_place = Place(source) if isinstance(source, str) else source
        if isinstance(script, dict):
            if not script.keys().isdisjoint(_KINDS):
                raise place.error("this is a single step; put it in an array")
            if script.keys().isdisjoint(("steps", "fallback")):
                raise place.error('expected an array of steps, or an object with "steps"')
            whole, steps_place = place.convert(script, _Script), place.at("steps")
        else:
            whole = _Script(place.convert(script, list[JSONObject]))
        lines = [_line(step, steps_place.at(index)) for index, step in enumerate(whole.steps)]
        fallback = {"text": "(script exhausted)"} if whole.fallback is None else whole.fallback
        self._lines: Iterator[_Line] = chain(lines, repeat(_line(fallback, place.at("fallback"))))

    async def step(self, step: Step) -> AsyncGenerator[Delta | StepEnd]:
        read = await self.count_tokens(step)
        if read >= self.info.context_size:
            raise await overflow_error(self, step)
        line = next(self._lines)
        if line.delay_ms:
            await asyncio.sleep(line.delay_ms / 1000)
        calls: list[ToolCall] = []
        text = ""
        if line.text is not None:
            text = line.text
        elif line.tool_calls:
            calls = [
                ToolCall(c.id or new_call_id(), c.name, c.arguments or {}) for c in line.tool_calls
            ]
        elif line.json is not UNSET:
            text = dumps(line.json)
        elif line.template is not None:
            text = _filled(line.template, step)
        else:
            assert line.error
            raise OamError(line.error, line.message or f"the script fails with {line.error}")
        spent = Usage(read)
        if step.thought_budget and line.thought:
            count = estimated_tokens(line.thought)
            spent = Usage(read, 0, count, count)
            yield Delta("", spent, thought=line.thought)
        size = math.ceil(len(text) / line.chunks) if len(text) > line.chunks else line.chunks
        for start in range(0, len(text), size):
            written = estimated_tokens(text[: start + size])
            yield Delta(text[start : start + size], spent + Usage(0, 0, written))
        yield StepEnd(calls, spent + Usage(0, 0, estimated_tokens(dumps(calls) if calls else text)))

    async def count_tokens(self, step: Step) -> int:
        return estimated_input(step)

    async def fits(self, step: Step, limit_tokens: int) -> bool:
        return await self.count_tokens(step) <= limit_tokens

    async def persist(self, *, conversation: bool) -> None:
        """There is no state to keep."""

    def close(self) -> None:
        """There is nothing to free."""


def _line(step: JSONObject, place: Place) -> _Line:
    if all(step.get(kind) is None for kind in _KINDS) and "json" not in step:
        raise place.error(f"a step needs one of these keys: {', '.join(_KINDS)}")
    line = place.convert(step, _Line)
    ids = [call.id for call in line.tool_calls or () if call.id]
    if len(set(ids)) < len(ids):
        raise place.at("toolCalls").error("two calls have the same id")
    return line


def _filled(template: str, step: Step) -> str:
    outputs = [result.text for result in results_so_far(step.entries)]
    values = {
        "prompt": request_text(step.entries),
        "toolOutput": "".join(outputs[-1:]),
        "toolOutputs": "\n".join(outputs),
    }
    return re.sub(rf"\{{({'|'.join(values)})\}}", lambda match: values[match[1]], template)
