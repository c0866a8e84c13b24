"""The one path from a decoded request to the tool loop."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing, nullcontext

from msgspec import Struct
from msgspec.structs import replace

from oam.agent.loop import TurnLoop
from oam.agent.policy import next_step
from oam.agent.shortlist import shortlisted
from oam.agent.trimming import trimmed
from oam.core.calls import ToolCall
from oam.core.errors import CutOff, OamError, Refused
from oam.core.events import Completed, ModelStep, Partial, Paused, Text, Thought, TokenScore
from oam.core.transcript import Prompt, current_turn
from oam.core.turn import Turn
from oam.core.words import paragraphs
from oam.families.step import Step
from oam.models.model import Model, overflow_error
from oam.server.adapting import adapted, unsupported_parameters, without_result_images
from oam.server.codecs.fields import fault
from oam.server.errors import ApiError, bad_field
from oam.server.exchange import Chat, Choice, More, OpenCall, Output, Reply, Thinking
from oam.server.gate import Gate
from oam.server.hidden_rounds import HiddenRounds
from oam.server.settings import Settings
from oam.server.wrappers import Timed, Untemplated

MAX_CLIENT_CALLS = 64
"""In one reply, on a server without tools of its own."""
_CHOICES_AT_ONCE = 4
_NOT_ACCEPTED = "a tool call was not accepted once it was whole"

Emit = Callable[[Output], None]


class Prepared(Struct, frozen=True):
    chat: Chat
    trimmed_messages: int
    tools_by_name: int


class Completions:
    """On one model. The gate and the hidden rounds are those of the whole server."""

    def __init__(self, model: Model, settings: Settings, gate: Gate, hidden: HiddenRounds) -> None:
        self._model = model
        self._settings = settings
        self._gate = gate
        self._hidden = hidden

    async def count_tokens(self, chat: Chat) -> int:
        chat = self._with_own(adapted(chat, self._model.info))
        return await self._model.count_tokens(_first_step(chat))

    async def prepared(self, chat: Chat, on_progress: Callable[[], None]) -> Prepared:
        """Refuses all that can be refused now."""
        chat = adapted(chat, self._model.info)
        self._check_supported(chat)
        if chat.raw_prompts:
            return await self._prepared_raw(chat)
        chat, model = self._with_own(chat), self._model
        step, reserved = _first_step(chat), chat.options.reserved_response_tokens
        if chat.context is None:
            step = await shortlisted(model, step, reserved)
            size = model.info.context_size
            if not (model.info.estimates_tokens or await model.fits(step, size - 1)):
                raise await overflow_error(model, step)
            return Prepared(chat, 0, len(step.by_name))
        step = await shortlisted(model, step, reserved, may_hide_history=True)
        may_run_model = chat.context.strategy == "summarize"
        async with self._gate.slot(on_progress) if may_run_model else nullcontext():
            history, left_out = await trimmed(model, step, chat.context, on_progress)
        chat = replace(chat, entries=[*history, *current_turn(step.entries)])
        return Prepared(chat, left_out, len(step.by_name))

    async def _prepared_raw(self, chat: Chat) -> Prepared:
        """The server's own instructions and tools have no place in it."""
        model = Untemplated(self._model, chat.suffix)
        for text in dict.fromkeys(chat.raw_prompts):
            step = _first_step(replace(chat, entries=[Prompt(text)]))
            if not await model.fits(step, model.info.context_size - 1):
                raise await overflow_error(model, step)
        return Prepared(
            replace(chat, options=replace(chat.options, trim_history=False, guards=())), 0, 0
        )

    async def run(self, chat: Chat, emit: Emit, on_progress: Callable[[], None]) -> Reply:
        def note_progress() -> None:
            on_progress()
            self._gate.note_progress()

        async def choice(index: int) -> Choice:
            async with lanes:
                finished = await self._choice(chat, index, emit, note_progress)
            emit(finished)
            return finished

        lanes = asyncio.Semaphore(_CHOICES_AT_ONCE)
        async with self._gate.slot(on_progress):
            if chat.choices == 1:
                return Reply([await choice(0)])
            try:
                async with asyncio.TaskGroup() as group:
                    tasks = [group.create_task(choice(index)) for index in range(chat.choices)]
            except ExceptionGroup as failures:
                raise failures.exceptions[0] from None
            return Reply([task.result() for task in tasks])

    def _check_supported(self, chat: Chat) -> None:
        info, options = self._model.info, chat.options
        if chat.first_image and not info.sees_images:
            raise fault("invalid_image", chat.first_image, "the model cannot see images")
        asked = {
            "logprobs": options.top_logprobs is not None,
            "presence_penalty": options.presence_penalty,
            "frequency_penalty": options.frequency_penalty,
        }
        for name in unsupported_parameters(info):
            if asked.get(name):
                raise bad_field("unsupported_parameter", name, "this model does not support it")

    def _with_own(self, chat: Chat) -> Chat:
        """With the server's instructions and tools. A client's tool hides one of the same name."""
        client_names = tuple(tool.name for tool in chat.tools)
        offered = self._settings.tools + (() if chat.tools else self._settings.mcp_tools)
        own = [t for t in offered if t.name not in client_names and not t.is_withdrawn]
        options = chat.options
        if options.tool_choice == "required" and options.forced_tools is None:
            if not (client_names or own):
                raise bad_field(
                    "invalid_value", "tool_choice", "a call is required, but no tool is given"
                )
            # A hidden call would not be the call that the client is waiting for.
            options = replace(options, forced_tools=client_names or None)
        if options.enabled_tools is not None:
            options = replace(
                options, enabled_tools=(*options.enabled_tools, *(t.name for t in own))
            )
        if not own:
            options = replace(options, max_tool_calls=MAX_CLIENT_CALLS)
        return replace(
            chat,
            instructions=paragraphs(self._settings.instructions, chat.instructions),
            entries=self._hidden.restored(chat.entries),
            tools=(*own, *chat.tools),
            options=replace(options, trim_history=False, guards=self._settings.guards),
            context=chat.context or self._settings.context,
        )

    async def _choice(
        self, chat: Chat, index: int, emit: Emit, on_progress: Callable[[], None]
    ) -> Choice:
        options, schema = chat.options, chat.schema
        if options.seed is not None:
            options = replace(options, seed=options.seed + index)
        model = self._model
        if chat.raw_prompts:
            model = Untemplated(model, chat.suffix)
            chat = replace(chat, entries=[Prompt(chat.raw_prompts[index])])
        turn = Turn(entries=[], options=options, prefill=chat.prefill)
        is_verbatim = not schema or self._model.info.controls_decoding
        # JSON that may yet be refused and written again is sent only once it has passed.
        is_live = chat.stream and is_verbatim and not (schema and schema.warnings)
        sent: OpenCall | None = None

        def send(call: ToolCall) -> None:
            nonlocal sent
            emit(sent := OpenCall(index, call))

        loop = TurnLoop(
            timed := Timed(model),
            chat.instructions,
            chat.tools,
            chat.entries,
            turn,
            schema,
            on_progress,
            send if is_live and chat.streams_calls else None,
        )
        pieces: list[str] = []
        thoughts: list[str] = []
        scores: list[TokenScore] = []
        outcome: Completed[object] | Paused | OamError
        try:
            async with aclosing(loop.run({})) as events:
                async for event in events:
                    if isinstance(event, Text | Partial):
                        pieces.append(event.delta)
                        scores += event.scores
                        if is_live:
                            emit(More(index, event.delta, event.scores))
                    elif isinstance(event, Thought):
                        thoughts.append(event.delta)
                        if chat.stream:
                            emit(Thinking(index, event.delta))
                    elif isinstance(event, ModelStep) and sent:
                        raise _broken_call(_NOT_ACCEPTED)
                    elif isinstance(event, ModelStep) and pieces and not event.step.index:
                        if is_live:
                            code = "invalid_json_output" if schema else "generation_failed"
                            raise ApiError(500, code, "the answer failed after part of it was sent")
                        pieces, scores = [], []
                    elif isinstance(event, Completed | Paused):
                        outcome = event
        except OamError as error:
            # Most servers do not tell whether their model can see, until they refuse an image.
            if chat.without_sight and isinstance(error, Refused) and len(turn.steps) == 1:
                return await self._choice(without_result_images(chat), index, emit, on_progress)
            if not (isinstance(error, CutOff) or error.code == "refusal"):
                raise
            outcome = error
        if sent and not (isinstance(outcome, Paused) and sent.is_start_of(outcome.calls[0])):
            raise _broken_call(outcome.message if isinstance(outcome, OamError) else _NOT_ACCEPTED)

        text = (
            outcome.text if isinstance(outcome, Completed) and not is_verbatim else "".join(pieces)
        )
        finished = self._finished(turn, outcome, index, text, tuple(scores))
        if chat.stream and not is_live and text and finished.ending != "refusal":
            emit(More(index, text, finished.scores))
        return replace(
            finished,
            thought="".join(thoughts),
            prefill_seconds=timed.prefill_seconds,
            decode_seconds=timed.decode_seconds,
        )

    def _finished(
        self,
        turn: Turn,
        outcome: Completed[object] | Paused | OamError,
        index: int,
        text: str,
        scores: tuple[TokenScore, ...],
    ) -> Choice:
        choice = Choice(
            index=index,
            text=text,
            ending="end",
            scores=scores,
            usage=turn.usage,
            records=tuple(turn.records),
            interventions=tuple(i for step in turn.steps for i in step.interventions),
        )
        is_forced = turn.options.tool_choice == "required"
        match outcome:
            case Paused(calls=calls):
                self._hidden.keep(turn)
                return replace(choice, ending="calls", calls=calls)
            case CutOff() | Completed(truncated=True):
                limit = turn.options.max_tokens
                is_limit = limit is not None and turn.usage.output_tokens >= limit
                return replace(choice, ending="max_tokens" if is_limit else "window")
            case OamError(message=message):
                return replace(choice, ending="refusal", text=message)
            case Completed() if turn.records and not turn.calls_used and is_forced:
                problem = f"the model made no valid call: {turn.records[-1].output}"
                raise ApiError(500, "generation_failed", problem)
            case Completed(stopped_at=stop) if stop:
                return replace(choice, ending="stop", stopped_at=stop)
        return choice


def _broken_call(cause: str) -> ApiError:
    """An error, not a finish reason: some clients patch up a call's JSON, and run it regardless."""
    return ApiError(500, "generation_failed", f"{cause}. What was sent of the call must not be run")


def _first_step(chat: Chat) -> Step:
    """The very one that the loop begins with, so that its prompt is written only once."""
    turn = Turn(entries=[], options=chat.options, prefill=chat.prefill)
    return next_step(turn, chat.instructions, chat.tools, chat.entries, chat.schema)
