"""A conversation with a model and its tools: the library's front door."""

import copy
import os
from collections.abc import AsyncGenerator, Callable, Iterable, Mapping, Sequence
from contextlib import aclosing
from pathlib import Path
from typing import Any, Unpack, overload

from msgspec.structs import replace

from oam.agent.blocking import Stream
from oam.agent.loop import TurnLoop
from oam.agent.options import OptionChanges, TurnChanges, changed
from oam.agent.policy import checked_choice
from oam.core.calls import ToolOutput
from oam.core.errors import OamError
from oam.core.events import Completed, Event, Paused
from oam.core.images import check_count, read_image
from oam.core.json import JSONObject, Place, well_formed
from oam.core.transcript import Entry, Prompt
from oam.core.turn import Options, Turn
from oam.models.choice import open_model
from oam.models.model import Model
from oam.schema.python_types import as_schema
from oam.schema.schema import Schema
from oam.tools.approval import Approve, asking, gated
from oam.tools.definitions import parse_definition
from oam.tools.function import function_tool
from oam.tools.tool import Tool, checked_set
from oam.wire.conversation import Conversation, read_conversation, write_conversation

ToolLike = Tool | JSONObject | Callable[..., Any]
ModelLike = str | os.PathLike[str] | Model | None


class Agent:
    """Holds one conversation. A turn that fails or is cancelled leaves it as it was.

    `tools` are typed Python functions, `Tool`s, or definitions as in a tools file.
    `model` is a name as for `--model`, or an open model. `history` is a file that `save` or
    `oam respond` wrote; `instructions` and `tools`, if given, replace the ones in it.
    `approve` decides on each call of an MCP tool that is not read-only, or of one with `confirm`.
    `options` are the defaults for every turn.
    """

    def __init__(
        self,
        instructions: str | None = None,
        *,
        tools: Iterable[ToolLike] | None = None,
        model: ModelLike = None,
        history: str | os.PathLike[str] | Conversation | None = None,
        approve: Approve | None = None,
        **options: Unpack[OptionChanges],
    ) -> None:
        self.options = changed(Options(), options)
        if isinstance(history, str | os.PathLike):
            history = read_conversation(Path(history))
        self.conversation = history or Conversation()
        if instructions is not None or tools is not None:
            self.conversation = self.conversation.reconfigured(
                instructions, None if tools is None else checked_set(map(as_tool, tools))
            )
        if approve:
            gated_tools = gated(self.conversation.tools, asking(approve))
            self.conversation = replace(self.conversation, tools=gated_tools)
        self.model = as_model(model)
        self._is_busy = False

    @overload
    async def respond(
        self, prompt: str, *, schema: None = None, **options: Unpack[TurnChanges]
    ) -> Completed[str] | Paused: ...
    @overload
    async def respond[T](
        self, prompt: str, *, schema: type[T], **options: Unpack[TurnChanges]
    ) -> Completed[T] | Paused: ...
    @overload
    async def respond(
        self, prompt: str, *, schema: object, **options: Unpack[TurnChanges]
    ) -> Completed[Any] | Paused: ...
    async def respond(
        self, prompt: str, *, schema: object = None, **options: Unpack[TurnChanges]
    ) -> Completed[Any] | Paused:
        """Run one turn. `schema` is a JSON Schema, or a type such as a dataclass or model."""
        return await _outcome(self.stream(prompt, schema=schema, **options))

    @overload
    def respond_sync(
        self, prompt: str, *, schema: None = None, **options: Unpack[TurnChanges]
    ) -> Completed[str] | Paused: ...
    @overload
    def respond_sync[T](
        self, prompt: str, *, schema: type[T], **options: Unpack[TurnChanges]
    ) -> Completed[T] | Paused: ...
    @overload
    def respond_sync(
        self, prompt: str, *, schema: object, **options: Unpack[TurnChanges]
    ) -> Completed[Any] | Paused: ...
    def respond_sync(
        self, prompt: str, *, schema: object = None, **options: Unpack[TurnChanges]
    ) -> Completed[Any] | Paused:
        """As `respond`, but blocks."""
        return _last(self.stream(prompt, schema=schema, **options))

    async def resume(
        self, outputs: Mapping[str, object], **options: Unpack[OptionChanges]
    ) -> Completed[Any] | Paused:
        """Go on with a paused turn. `outputs` maps each call's id to a value or an exception."""
        return await _outcome(self.stream_resume(outputs, **options))

    def resume_sync(
        self, outputs: Mapping[str, object], **options: Unpack[OptionChanges]
    ) -> Completed[Any] | Paused:
        """As `resume`, but blocks."""
        return _last(self.stream_resume(outputs, **options))

    def stream(
        self, prompt: str, *, schema: object = None, **options: Unpack[TurnChanges]
    ) -> Stream[Event]:
        """As `respond`, but event by event. The last one is `Completed` or `Paused`."""
        images = tuple(map(read_image, options.pop("images", ())))
        given: OptionChanges = options
        return self.stream_from([Prompt(well_formed(prompt), None, images)], schema=schema, **given)

    def stream_from(
        self, entries: Sequence[Entry], *, schema: object = None, **options: Unpack[OptionChanges]
    ) -> Stream[Event]:
        """As `stream`, for a turn that has begun: a prompt, and any calls and results since."""
        self.conversation.check_not_paused()
        prompt, *rest = entries
        assert isinstance(prompt, Prompt)
        check_count(len(prompt.images))
        if prompt.images and not self.model.info.sees_images:
            raise OamError("invalid_request", "the model cannot see images")
        settings = changed(self.options, options)
        choice = checked_choice(settings.tool_choice, self.conversation.tools)
        checked = None if schema is None else as_schema(schema)
        entries = [replace(prompt, shape=checked.shape if checked else None), *rest]
        turn = Turn(entries=entries, options=changed(settings, {"tool_choice": choice}))
        return Stream(self._run(turn, checked, {}))

    def stream_resume(
        self,
        outputs: Mapping[str, object],
        *,
        schema: object = None,
        **options: Unpack[OptionChanges],
    ) -> Stream[Event]:
        """As `resume`, but event by event. `schema` and `options` replace the turn's own."""
        turn = copy.deepcopy(self.conversation.check_outputs(outputs))
        turn.options = changed(turn.options, options)
        if "tool_choice" in options:
            checked_choice(turn.options.tool_choice, self.conversation.tools)
        checked = self.conversation.schema if schema is None else as_schema(schema)
        given = {call_id: ToolOutput.from_python(value) for call_id, value in outputs.items()}
        return Stream(self._run(turn, checked, given))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the conversation, a paused turn included. How the tools run is not written."""
        write_conversation(self.conversation, Path(path), self.model.info)

    async def _run(
        self, turn: Turn, schema: Schema[Any] | None, outputs: Mapping[str, ToolOutput]
    ) -> AsyncGenerator[Event]:
        if self._is_busy:
            raise OamError("busy", "this agent is in the middle of a turn; use one agent for each")
        before = self.conversation
        loop = TurnLoop(
            self.model, before.instructions.text, before.tools, before.history, turn, schema
        )
        self._is_busy = True
        try:
            async with aclosing(loop.run(outputs)) as events:
                async for event in events:
                    if isinstance(event, Completed | Paused):
                        outcome = event
                    else:
                        yield event
            self.conversation = before.after(turn, schema)
        finally:
            self._is_busy = False
        yield outcome


def as_model(model: ModelLike) -> Model:
    return open_model(model) if model is None or isinstance(model, str | os.PathLike) else model


def as_tool(tool: ToolLike) -> Tool:
    if isinstance(tool, Tool):
        return tool
    if isinstance(tool, dict):
        return parse_definition(tool, Place("tools"), Path.cwd())
    return function_tool(tool)


async def _outcome(stream: Stream[Event]) -> Completed[Any] | Paused:
    async with stream:
        return _last([event async for event in stream if isinstance(event, Completed | Paused)])


def _last(events: Iterable[Event]) -> Completed[Any] | Paused:
    (outcome,) = (event for event in events if isinstance(event, Completed | Paused))
    return outcome
