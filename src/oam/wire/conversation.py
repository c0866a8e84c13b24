"""A conversation, and the file that holds it: `{"transcript", "modelName", "oam"}`."""

import errno
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from oam.core.calls import ToolCall, ToolOutput, ToolRecord
from oam.core.errors import OamError
from oam.core.files import MAX_SAVED_BYTES, check_writable, is_own_output, read_saved, replacing
from oam.core.json import JSON, JSONObject, Place, well_formed
from oam.core.transcript import Calls, Entry, Instructions, Prompt, current_turn
from oam.core.turn import Count, Options, Round, Turn
from oam.models.apple import transcript
from oam.models.model import ModelInfo
from oam.models.scripted import SCRIPTED
from oam.schema.schema import Schema
from oam.tools.definitions import parse_tools
from oam.tools.tool import Tool


class Conversation(Struct, frozen=True, kw_only=True):
    instructions: Instructions = msgspec.field(default_factory=lambda: Instructions(""))
    tools: tuple[Tool, ...] = ()
    history: tuple[Entry, ...] = ()
    """The finished turns."""
    paused: Turn | None = None
    schema: Schema[Any] | None = None
    """For the paused turn's answer."""
    original: JSONObject = {}
    """The file that this continues, whose unknown fields a save keeps."""

    def reconfigured(self, text: str | None, tools: Sequence[Tool] | None) -> Conversation:
        """With other instructions or tools; None keeps them."""
        old = self.instructions
        outdated = ["contents"] * (text is not None) + ["tools"] * (tools is not None)
        source = old.source and {k: v for k, v in old.source.items() if k not in outdated}
        instructions = replace(
            old, text=old.text if text is None else well_formed(text), source=source
        )
        return replace(
            self, instructions=instructions, tools=self.tools if tools is None else tuple(tools)
        )

    def after(self, turn: Turn, schema: Schema[Any] | None) -> Conversation:
        if turn.round:
            return replace(self, paused=turn, schema=schema)
        return replace(self, history=(*self.history, *turn.entries), paused=None, schema=None)

    def check_not_paused(self) -> None:
        if self.paused and self.paused.round:
            waiting = _listed(self.paused.round.pending)
            raise OamError("usage", f"a new prompt must wait: the turn needs outputs for {waiting}")

    def check_outputs(self, call_ids: Collection[str]) -> Turn:
        """The paused turn, if these are exactly the calls that it waits for."""
        if not (self.paused and self.paused.round):
            raise OamError("usage", "there are tool outputs, but no tool call is pending")
        pending = self.paused.round.pending
        for call_id in call_ids:
            if all(call.id != call_id for call in pending):
                raise OamError(
                    "usage", f"no pending call has the id {call_id!r}: {_listed(pending)}"
                )
        if missing := [call for call in pending if call.id not in call_ids]:
            raise OamError("missing_tool_output", f"no output was given for {_listed(missing)}")
        return self.paused


def _listed(calls: Sequence[ToolCall]) -> str:
    return ", ".join(f"{call.id} ({call.name})" for call in calls)


class _Finished(Struct, rename="camel"):
    id: str
    name: str
    output: JSON
    is_error: bool = False


class _Pending(Struct, rename="camel"):
    calls: list[ToolCall]
    completed: list[_Finished] = []
    order: list[str] = []
    tool_calls: list[ToolRecord] = []
    rounds_used: Count = 1
    calls_used: Count = 0
    options: Options = Options()


class _Extras(Struct):
    version: Literal[1] = 1
    tools: list[JSONObject] | None = None
    schema: JSON = None
    pending: _Pending | None = None


def read_conversation(path: Path) -> Conversation:
    return decode(read_saved(path), Place(str(path)))


def write_conversation(conversation: Conversation, path: Path, model: ModelInfo) -> None:
    check_replaceable(path)
    write_document(encode(conversation, model), path)


def check_replaceable(path: Path) -> None:
    """A transcript takes the place of nothing but an empty file or another transcript."""
    with saving_to(path):
        check_writable(path)
        if is_own_output(path):
            raise OSError(errno.EBUSY, "this program's output goes there")
        if path.exists() and path.stat().st_size and not _is_transcript(path):
            raise OSError(errno.EEXIST, "it exists, and is no transcript; choose another name")


def _is_transcript(path: Path) -> bool:
    try:
        document = read_saved(path)
    except OamError:
        return False
    inner = document.get("transcript") if isinstance(document, dict) else None
    return isinstance(inner, dict) and ("entries" in inner or "transcript" in inner)


@contextmanager
def saving_to(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OamError("io_error", f"{path}: cannot be written: {error.strerror}") from None


def write_document(document: JSONObject, path: Path) -> None:
    if len(data := msgspec.json.encode(document)) > MAX_SAVED_BYTES:  # it would not open again
        raise OamError("io_error", f"{path}: would be larger than {MAX_SAVED_BYTES >> 20} MiB")
    with saving_to(path), replacing(path) as file:
        file.write(data)


def decode(document: JSON, place: Place) -> Conversation:
    """Also reads a bare transcript. Every tool comes back external: no file names a command."""
    document, place = place.convert(document, JSONObject), place.leniently()
    inner = document.get("transcript")
    if isinstance(inner, dict) and "entries" not in inner:
        transcript_place = place.at("transcript")
    else:
        document, transcript_place = {"transcript": document}, place
    instructions, entries = transcript.decode(document["transcript"], transcript_place)
    extras = place.at("oam").convert(document.get("oam", {}), _Extras)

    if extras.tools is not None:
        tools = parse_tools(extras.tools, place.at("oam", "tools"), None)
    else:
        listed = (instructions.source or {}).get("tools") or []
        tools = parse_tools(listed, transcript_place.at("transcript", "entries", 0, "tools"), None)
    conversation = Conversation(
        instructions=instructions, tools=tools, history=tuple(entries), original=document
    )
    if extras.pending is None:
        return conversation
    turn = _paused_turn(extras.pending, current_turn(entries), place.at("oam", "pending"))
    return replace(
        conversation,
        history=tuple(entries[: -len(turn.entries)]),
        paused=turn,
        schema=None if extras.schema is None else Schema(extras.schema, place.at("oam", "schema")),
    )


def _paused_turn(pending: _Pending, entries: Sequence[Entry], place: Place) -> Turn:
    if not (entries and isinstance(entries[0], Prompt) and isinstance(entries[-1], Calls)):
        raise place.error(
            "calls are pending, but the transcript does not end with a prompt's calls"
        )
    finished = {done.id: ToolOutput(done.output, done.is_error) for done in pending.completed}
    round_ = Round(entries[-1].calls, finished)
    if not round_.pending or {c.id for c in round_.pending} != {c.id for c in pending.calls}:
        raise place.at("calls").error("these are not the transcript's unanswered calls")
    return Turn(
        entries=list(entries),
        options=pending.options,
        rounds_used=max(pending.rounds_used, 1),
        calls_used=pending.calls_used,
        round=round_,
        records=pending.tool_calls,
    )


def encode(conversation: Conversation, model: ModelInfo) -> JSONObject:
    original, turn, tools = conversation.original, conversation.paused, conversation.tools
    extras = {
        k: v for k, v in original.get("oam", {}).items() if k not in _Extras.__struct_fields__
    }
    extras |= {"version": 1} | ({"tools": [tool.definition for tool in tools]} if tools else {})
    if conversation.schema:
        extras["schema"] = conversation.schema.document
    if turn and turn.round:
        calls, outputs = turn.round.calls, turn.round.outputs
        finished = [
            _Finished(call.id, call.name, output.value, output.is_error)
            for call in calls
            if (output := outputs.get(call.id))
        ]
        extras["pending"] = msgspec.to_builtins(
            _Pending(
                list(turn.round.pending),
                finished,
                [call.id for call in calls],
                turn.records,
                turn.rounds_used,
                turn.calls_used,
                turn.options,
            )
        )
    entries = [*conversation.history, *(turn.entries if turn else ())]
    return original | {
        "transcript": transcript.encode(
            conversation.instructions, tools, entries, original.get("transcript", {})
        ),
        "modelName": "scripted" if model.name == SCRIPTED else "system",
        "oam": extras,
    }
