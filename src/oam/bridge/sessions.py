"""The `session/…` methods."""

from collections.abc import Callable, Sequence
from contextlib import aclosing
from typing import Annotated, Any, Literal

from msgspec import UNSET, Meta, Struct, UnsetType
from msgspec.structs import replace

from oam.agent.loop import TurnLoop
from oam.agent.policy import lenient_choice
from oam.agent.summary import as_lines, summary_of
from oam.bridge.errors import timestamp
from oam.bridge.models import Models, Settings, ready, warming
from oam.bridge.params import PARAMS, read_schema, read_tools, unknown_keys, with_warnings
from oam.bridge.peer import connected, current
from oam.bridge.registry import Registry
from oam.bridge.work import Lane, Method, Outcome, Work, after
from oam.core.errors import OamError
from oam.core.events import Completed, Partial, Paused, ToolCallStarted
from oam.core.json import JSON, JSONObject, Place
from oam.core.transcript import Prompt, complete_turns, older_turns
from oam.core.turn import Count, Options, Positive, Turn
from oam.core.words import paragraphs
from oam.game.options import Seconds, Temperature
from oam.game.saves import read_choice
from oam.models.apple import transcript as apple_transcript
from oam.models.model import Model, warm
from oam.schema.schema import Schema
from oam.tools.tool import Tool, set_warnings
from oam.wire import conversation
from oam.wire.conversation import Conversation
from oam.wire.results import completed_json, progress_json

_SUMMARY_TOKENS = 400


class _TurnOptions(Struct, kw_only=True, rename="camel"):
    tool_choice: JSON = None
    max_tool_rounds: Count | None = None
    max_tool_calls: Count | None = None
    enabled_tools: tuple[str, ...] | None = None
    think: bool | Count | None = None

    def applied(self, options: Options, place: Place) -> Options:
        given = {name: getattr(self, name) for name in _TurnOptions.__struct_fields__}
        if self.tool_choice is not None:
            given["tool_choice"] = read_choice(self.tool_choice, place.at("toolChoice"))
        return replace(options, **{key: value for key, value in given.items() if value is not None})


class _Sampling(Struct, rename="camel"):
    top_k: Positive | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    seed: int | None = None


class _Options(_TurnOptions, kw_only=True, rename="camel"):
    temperature: Temperature | None = None
    max_response_tokens: Positive | None = None
    sampling: Literal["greedy"] | _Sampling | None = None
    tool_timeout_seconds: Seconds | None = None
    trim_history: bool = True
    reserved_response_tokens: Count = 1024
    max_attempts: Positive = 2


class _Create(Struct):
    session: JSON = None
    instructions: str | None = None
    tools: JSON = None
    options: JSONObject = {}
    history: JSON = None
    model: JSON = None
    prewarm: bool = False


class _Respond(_TurnOptions, kw_only=True, rename="camel"):
    session: JSON
    prompt: str
    schema: JSON = None
    stream: bool = False


class _Compact(Struct, rename="camel"):
    keep_recent_turns: Count = 2
    summary_instructions: str | None = None


class _Texts(Struct):
    instructions: str | UnsetType | None = UNSET
    note: str | UnsetType | None = UNSET


class Session(Struct, kw_only=True):
    talk: Conversation
    options: Options
    timeout_seconds: float
    kind: str
    model: Model
    lane: Lane
    created_at: str
    note: str = ""
    turn: Turn | None = None

    @property
    def instructions(self) -> str:
        return paragraphs(self.talk.instructions.text, self.note)


class Sessions:
    def __init__(self, models: Models, settings: Settings) -> None:
        self._models = models
        self._settings = settings
        self._all: Registry[Session] = Registry(
            "session", "s", settings.max_sessions, "session_limit"
        )
        self.methods: dict[str, Method] = {
            "session/create": self._create,
            "session/respond": self._respond,
            "session/cancel": self._cancel,
            "session/delete": self._delete,
            "session/reset": self._reset,
            "session/setInstructions": self._set_instructions,
            "session/setContextNote": self._set_note,
            "session/setTools": self._set_tools,
            "session/compact": self._compact,
            "session/transcript": self._transcript,
            "session/list": self._list,
        }

    def _create(self, params: JSONObject) -> Outcome:
        given = PARAMS.read(params, _Create)
        warnings = unknown_keys(params, _Create) + unknown_keys(given.options, _Options, "options")
        talk = Conversation()
        if given.history is not None:
            talk = conversation.decode(given.history, PARAMS.at("history"))
            whole = tuple(complete_turns(talk.history))
            if len(whole) < len(talk.history) or talk.paused:
                warnings.append("the history's last turn has no answer, and is left out")
            talk = replace(talk, history=whole, paused=None, schema=None)
        saved = [tool.definition for tool in talk.tools]
        tools = _tools(params.get("tools", saved) or [], is_saved="tools" not in params)
        text = (given.instructions or "") if "instructions" in params else None
        options = PARAMS.at("options").read(given.options, _Options)
        kind, model = self._models.chosen(given.model)
        timeout = options.tool_timeout_seconds
        session = Session(
            talk=talk.reconfigured(text, tools),
            options=_turn_options(options, tools),
            timeout_seconds=self._settings.tool_timeout_seconds if timeout is None else timeout,
            kind=kind,
            model=model,
            lane=Lane(),
            created_at=timestamp(),
        )
        warnings += set_warnings(tools) + self._models.warnings(model)
        result = {"session": self._all.add(given.session, session), "warnings": warnings}
        if not given.prewarm:
            return result
        budget = session.options.thought_budget
        return warming(
            model, lambda: warm(model, session.instructions, tools, budget), result, session.lane
        )

    def _respond(self, params: JSONObject) -> Work:
        name, session = self._all.named(params)
        given = PARAMS.read(params, _Respond)
        options = given.applied(session.options, PARAMS)
        schema = None if given.schema is None else read_schema(given.schema, PARAMS.at("schema"))
        warnings = [*unknown_keys(params, _Respond), *(schema.warnings if schema else ())]
        exchange = current.get()
        exchange.about(session=name)
        exchange.event_method = "session/event" if given.stream else None
        exchange.timeout_seconds = session.timeout_seconds

        async def run() -> JSONObject:
            prompt = Prompt(given.prompt, schema.shape if schema else None)
            choice = _checked(options.tool_choice, session.talk.tools, PARAMS)
            turn = Turn(entries=[prompt], options=replace(options, tool_choice=choice))
            result = completed_json(await _run_turn(session, turn, schema))
            del result["status"]
            return with_warnings({"session": name} | result, warnings)

        return Work(run, session.lane)

    def _cancel(self, params: JSONObject) -> Outcome:
        name, session = self._all.named(params)
        return after(session.lane.tasks, {"session": name, "cancelled": len(session.lane.cancel())})

    def _delete(self, params: JSONObject) -> Outcome:
        name, session = self._all.named(params)
        del self._all.items[name]
        session.lane.cancel()
        return after(session.lane.tasks, {"session": name, "deleted": True})

    def _reset(self, params: JSONObject) -> Work:
        def change(session: Session) -> None:
            session.talk, session.note = replace(session.talk, history=()), ""

        return self._queued(params, change)

    def _set_instructions(self, params: JSONObject) -> Work:
        text = _text(params, "instructions")

        def change(session: Session) -> None:
            session.talk = session.talk.reconfigured(text, None)

        return self._queued(params, change)

    def _set_note(self, params: JSONObject) -> Work:
        note = _text(params, "note")

        def change(session: Session) -> None:
            session.note = note

        return self._queued(params, change)

    def _set_tools(self, params: JSONObject) -> Work:
        tools = _tools(params.get("tools"))

        def change(session: Session) -> None:
            session.talk = session.talk.reconfigured(None, tools)

        return self._queued(params, change, warnings=set_warnings(tools))

    def _queued(
        self, params: JSONObject, change: Callable[[Session], None], **result: JSON
    ) -> Work:
        name, session = self._all.named(params)

        async def run() -> JSONObject:
            change(session)
            return {"session": name} | result

        return Work(run, session.lane)

    def _compact(self, params: JSONObject) -> Work:
        name, session = self._all.named(params)
        given = PARAMS.read(params, _Compact)

        async def run() -> JSONObject:
            history = session.talk.history
            if not (older := older_turns(history, given.keep_recent_turns)):
                return {"session": name, "summary": None}
            await ready(session.model)
            text, request = paragraphs(session.note, as_lines(older)), given.summary_instructions
            tokens = min(_SUMMARY_TOKENS, session.model.info.context_size // 4)
            session.note = await summary_of(session.model, text, tokens, request)
            session.talk = replace(session.talk, history=history[len(older) :])
            return {"session": name, "summary": session.note}

        return Work(run, session.lane)

    def _transcript(self, params: JSONObject) -> JSONObject:
        name, session = self._all.named(params)
        talk = (
            session.talk.reconfigured(session.instructions, None) if session.note else session.talk
        )
        entries = [*talk.history, *(session.turn.entries if session.turn else ())]
        original = talk.original.get("transcript", {})
        document = apple_transcript.encode(talk.instructions, talk.tools, entries, original)
        return {"session": name, "transcript": document}

    def _list(self, params: JSONObject) -> JSONObject:
        def entry(name: str, session: Session) -> JSONObject:
            text, running = (
                session.talk.instructions.text,
                session.turn.entries if session.turn else (),
            )
            return (
                {"session": name, "model": session.kind}
                | ({"instructions": text} if text else {})
                | {"tools": [tool.name for tool in session.talk.tools]}
                | session.lane.status
                | {"entries": len(session.talk.history) + len(running)}
                | {"createdAt": session.created_at}
            )

        return {"sessions": [entry(*item) for item in self._all.items.items()]}


async def _run_turn(session: Session, turn: Turn, schema: Schema[Any] | None) -> Completed[Any]:
    await ready(session.model)
    talk, exchange, partial = session.talk, current.get(), None
    loop = TurnLoop(session.model, session.instructions, talk.tools, talk.history, turn, schema)
    session.turn = turn
    try:
        async with aclosing(loop.run({})) as events:
            async for event in events:
                assert not isinstance(event, Paused)
                if isinstance(event, Completed):
                    outcome = event
                elif isinstance(event, ToolCallStarted):
                    await exchange.emit(replace(event, execution="client"))
                elif not isinstance(event, Partial) or partial != (partial := event.value):
                    await exchange.emit(progress_json(event))
    finally:
        session.turn = None
    session.talk = talk.after(turn, schema)
    return outcome


def _tools(definitions: JSON, *, is_saved: bool = False) -> tuple[Tool, ...]:
    return connected(read_tools(definitions, PARAMS.at("tools").leniently(is_saved)))


def _text(params: JSONObject, key: str) -> str:
    if (text := getattr(PARAMS.convert(params, _Texts), key)) is UNSET:
        raise PARAMS.at(key).error("it is required: a string, or null")
    return text or ""


def _checked(choice: str, tools: Sequence[Tool], place: Place) -> str:
    try:
        return lenient_choice(choice, tools)
    except OamError as error:
        raise place.at("toolChoice").error(error.message) from None


def _turn_options(given: _Options, tools: Sequence[Tool]) -> Options:
    place = PARAMS.at("options")
    sampling = given.sampling if isinstance(given.sampling, _Sampling) else _Sampling()
    if isinstance(given.sampling, _Sampling) and (sampling.top_k is None) == (
        sampling.top_p is None
    ):
        raise place.at("sampling").error('expected "greedy", or an object with topK or topP')
    options = Options(
        max_tokens=given.max_response_tokens,
        temperature=0 if given.sampling == "greedy" else given.temperature,
        top_p=sampling.top_p,
        top_k=sampling.top_k,
        seed=sampling.seed,
        trim_history=given.trim_history,
        reserved_response_tokens=given.reserved_response_tokens,
        max_attempts=given.max_attempts,
    )
    options = given.applied(options, place)
    _checked(options.tool_choice, tools, place)
    return options
