"""The tool loop."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from functools import partial
from itertools import count
from typing import Any, NamedTuple

from msgspec.structs import replace

from oam.agent.answer import AnswerStream, Rejected
from oam.agent.cutting import cut_to_fit, fits_uncut
from oam.agent.early_call import EarlyCall
from oam.agent.guards.asides import Asides
from oam.agent.guards.judging import Judgement, judge
from oam.agent.guards.proposal import Guard, Proposal
from oam.agent.guards.questions import Questions
from oam.agent.policy import next_step
from oam.agent.rounds import complete, run_round
from oam.agent.shortlist import shortlisted
from oam.agent.trimming import ContextPolicy, trimmed
from oam.core.calls import ToolCall, ToolOutput
from oam.core.errors import CutOff, GuardFailed, OamError
from oam.core.events import (
    Completed,
    Event,
    GuardIntervened,
    ModelStep,
    Partial,
    Paused,
    StepRecord,
    Text,
    Thought,
    Usage,
)
from oam.core.guard_names import GuardName
from oam.core.transcript import Answer, Calls, Entry, Output, current_turn
from oam.core.turn import Round, Turn
from oam.families.step import Objection, Step
from oam.models.model import Delta, Model, StepEnd, check_can_think, cut_off_error
from oam.schema.schema import Schema
from oam.tools.tool import RESPOND_DIRECTLY, Tool

RETRY_SECONDS = 0.3
_LONGEST_RATE_LIMIT_SECONDS = 5
_MAX_REFUSED_ROUNDS = 3
_ROOM_AFTER_RESULTS = 512


class _Judged(NamedTuple):
    end: StepEnd
    judgement: Judgement


class TurnLoop:
    """Runs `turn` until it completes or pauses, changing it as it goes.

    `on_progress` hears of every sign of life from the model, also those that make no event.
    `on_open_call` is shown an external call while it is written; see `EarlyCall`.
    `own_guards` are those that only the caller can make. They too judge only where they are on.
    """

    def __init__(
        self,
        model: Model,
        instructions: str,
        tools: Sequence[Tool],
        history: Sequence[Entry],
        turn: Turn,
        schema: Schema[Any] | None,
        on_progress: Callable[[], None] = lambda: None,
        on_open_call: Callable[[ToolCall], None] | None = None,
        own_guards: Mapping[GuardName, Guard] | None = None,
    ) -> None:
        self._own_guards = own_guards or {}
        self._on_open_call = on_open_call
        self._on_progress = on_progress
        self._model = model
        self._instructions = instructions
        self._tools = [tool for tool in tools if not tool.is_withdrawn]
        self._history = history
        self._left_out = 0
        self._turn = turn
        self._schema = schema
        said = [entry.text for entry in turn.entries if isinstance(entry, Answer)]
        self._answer = AnswerStream(schema, said, turn.options.stop)
        self._rejection: str | None = None

    async def run(self, outputs: Mapping[str, ToolOutput]) -> AsyncGenerator[Event]:
        """`outputs` answer a paused turn's pending calls. The last event is the outcome."""
        turn = self._turn
        if turn.options.think:
            check_can_think(self._model)
        if turn.round:
            for call in turn.round.pending:
                yield complete(turn, call, outputs[call.id])
            await self._close_round()
        for attempt in range(1, turn.options.max_attempts + 1):
            try:
                first_index = len(turn.steps) if attempt == 1 else 0
                async with aclosing(self._attempt(first_index)) as events:
                    async for event in events:
                        yield event
                return
            except OamError as error:
                delay = _retry_delay(error, attempt)
                if delay is None or turn.records or attempt == turn.options.max_attempts:
                    raise
                self._rejection = error.reason if isinstance(error, Rejected) else None
            self._answer.discard()
            turn.rounds_used = 0
            await asyncio.sleep(delay)

    async def _attempt(self, first_index: int) -> AsyncGenerator[Event]:
        turn, answer = self._turn, self._answer
        declined, refused_rounds = False, 0
        objections: tuple[Objection, ...] = ()
        for index in count(first_index):
            step, record = await self._plan(index, objections, declined=declined)
            turn.steps.append(record)
            yield ModelStep(record)
            async with aclosing(self._judged_step(step)) as items:
                async for item in items:
                    if isinstance(item, _Judged):
                        end, judgement = item
                    else:
                        yield item

            turn.steps[-1] = replace(record, interventions=judgement.interventions)
            for intervention in judgement.interventions:
                yield GuardIntervened(intervention)
            if judgement.failure:
                raise GuardFailed("generation_failed", judgement.failure)
            objections = (*objections, judgement.objection) if judgement.objection else ()
            if not (end.calls or objections):
                outcome = self._complete(step, end)
                if reset := answer.pending_reset():
                    yield reset
                yield outcome
                return

            if answer.step_text and not self._schema:
                turn.entries.append(Answer(answer.step_text))
            if objections:
                continue
            turn.rounds_used += 1
            if step.mode == "disallowed":
                refused_rounds += 1
            if refused_rounds > _MAX_REFUSED_ROUNDS:
                raise OamError("generation_failed", "the model goes on calling tools that are off")
            if not judgement.calls:
                declined = True
                continue
            turn.entries.append(Calls(judgement.calls))
            turn.round = Round(judgement.calls)
            async with aclosing(run_round(turn, step.enabled)) as events:
                async for progress in events:
                    yield progress
            if turn.round.pending:
                yield Paused(
                    calls=turn.round.pending,
                    text=answer.text,
                    usage=turn.usage,
                    thought=answer.thought,
                )
                return
            await self._close_round()

    async def _judged_step(self, step: Step) -> AsyncGenerator[Thought | Text | Partial | _Judged]:
        """Words are judged as they begin, before any is sent; calls, when whole or shown."""
        answer, end, judgement = self._answer, StepEnd(), None
        early = EarlyCall(step, self._guards, partial(self._judge, step))
        answer.begin_step()
        try:
            async with aclosing(self._model.step(step)) as items:
                async for item in items:
                    self._on_progress()
                    end = item if isinstance(item, StepEnd) else StepEnd(usage=item.usage)
                    if isinstance(item, Delta) and item.text and judgement is None:
                        judgement = await self._judge(step, (), is_doubted=item.is_doubted)
                        if judgement.objection:
                            break
                    if isinstance(item, Delta) and not item.open_call:
                        event = answer.add(item)
                    else:  # the words are over
                        event = answer.flush()
                    if event:
                        yield event
                    if isinstance(item, Delta) and item.open_call:
                        await self._show(early, item.open_call)
                    if answer.stopped_at:
                        break
        finally:  # an attempt that is discarded has used its tokens too
            self._spend(end.usage)
        calls = tuple(call for call in end.calls if call.name != RESPOND_DIRECTLY)
        if calls and end.is_doubted:  # none of them has been shown early
            judgement = await self._judge(step, calls, is_doubted=True)
        elif calls:
            judgement = await early.judged(calls)
        elif end.calls:  # it has chosen to answer in words
            judgement = await self._judge(step, ())
        yield _Judged(end, judgement or Judgement(()))

    async def _show(self, early: EarlyCall, call: ToolCall) -> None:
        if self._on_open_call and (shown := await early.shown(call)):
            self._on_open_call(shown)

    @property
    def _guards(self) -> Sequence[GuardName]:
        chosen = self._turn.options.guards
        return self._model.info.guards if chosen is None else chosen

    async def _judge(
        self, step: Step, calls: tuple[ToolCall, ...], *, is_doubted: bool = False
    ) -> Judgement:
        options = self._turn.options
        proposal = Proposal(
            step=replace(step, entries=[*self._history, *self._turn.entries]),
            calls=calls,
            is_doubted=is_doubted,
            allows_several=options.parallel_tool_calls,
            questions=Questions(Asides(self._model, self._spend, self._on_progress)),
        )
        return await judge(proposal, self._guards, self._own_guards)

    def _spend(self, usage: Usage) -> None:
        self._turn.usage += usage

    def _next_step(self, *, declined: bool = False) -> Step:
        step = next_step(
            self._turn,
            self._instructions,
            self._tools,
            self._history,
            self._schema,
            declined=declined,
        )
        return replace(step, rejection=self._rejection, reports_open_call=bool(self._on_open_call))

    async def _plan(
        self, index: int, objections: tuple[Objection, ...], *, declined: bool
    ) -> tuple[Step, StepRecord]:
        turn, options = self._turn, self._turn.options
        step = replace(self._next_step(declined=declined), objections=objections)
        reserved = options.reserved_response_tokens
        if options.context_strategy is None:  # a strategy's reserve is the user's own figure
            reserved += options.thought_budget or 0
        step = await shortlisted(self._model, step, reserved, may_hide_history=options.trim_history)
        if options.trim_history:
            policy = ContextPolicy(options.context_strategy, options.context_max_messages, reserved)
            # The later steps start from this history, and so from the same summary.
            self._history, left_out = await trimmed(self._model, step, policy, self._on_progress)
            self._left_out += left_out
            step = replace(step, entries=[*self._history, *current_turn(step.entries)])
        record = StepRecord(
            index=index,
            completed_tool_rounds=turn.rounds_used,
            tool_calling_mode=step.mode,
            enabled_tools=tuple(tool.name for tool in step.enabled),
            trimmed_entries=self._left_out,
            tools_shown_by_name=tuple(sorted(step.by_name)),
        )
        return step, record

    async def _close_round(self) -> None:
        turn, options = self._turn, self._turn.options
        assert turn.round
        outputs = [Output(c.id, c.name, turn.round.outputs[c.id].text) for c in turn.round.calls]
        step = self._next_step()
        if cuttable := {tool.name for tool in step.tools if tool.output_may_be_cut}:
            reserved = options.reserved_response_tokens if options.context_strategy else 0
            reserved = max(reserved, _ROOM_AFTER_RESULTS)
            if not await fits_uncut(self._model, step, outputs, reserved):
                step = replace(step, entries=turn.entries) if options.trim_history else step
                step = await shortlisted(self._model, step, reserved)
                outputs = await cut_to_fit(self._model, step, outputs, cuttable, reserved)
        turn.entries += outputs
        turn.round = None

    def _complete(self, step: Step, end: StepEnd) -> Completed[Any]:
        turn, answer = self._turn, self._answer
        if end.cut_off == "call":
            raise cut_off_error("a tool call", step, end)
        if not self._schema:
            text = value = answer.text
            turn.entries.append(Answer(answer.step_text))
        elif end.cut_off:
            raise cut_off_error("the structured answer", step, end)
        else:
            text, value = answer.structured()
            turn.entries.append(Answer(text, structured=True))
        return Completed(
            text=text,
            value=value,
            structured=self._schema is not None,
            truncated=bool(end.cut_off),
            stopped_at=answer.stopped_at,
            tool_calls=tuple(turn.records),
            steps=tuple(turn.steps),
            usage=turn.usage,
            thought=answer.thought,
        )


def _retry_delay(error: OamError, attempt: int) -> float | None:
    """None if another attempt cannot help."""
    delay: float = RETRY_SECONDS * 2 ** (attempt - 1)
    if error.code == "rate_limited":
        reset = error.retry_after_seconds or 0
        return max(delay, reset) if reset < _LONGEST_RATE_LIMIT_SECONDS else None
    if error.code != "generation_failed" or isinstance(error, CutOff | GuardFailed):
        return None
    return delay
