"""One row's turn, in a conversation of its own."""

import asyncio
from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from oam.agent.agent import Agent
from oam.attachments.attachment import Content
from oam.batch.choices import SCORED_ALTERNATIVES, Fields
from oam.batch.journal import Result
from oam.batch.prompts import Prompts
from oam.batch.rows import Row
from oam.batch.watcher import Watcher
from oam.core.calls import ToolCall, ToolRecord
from oam.core.errors import OamError, ToolLost
from oam.core.events import Completed, ModelStep, Partial, Paused, TokenScore, ToolCallCompleted
from oam.core.json import JSONObject, loads, well_formed
from oam.models.model import Model
from oam.schema.schema import Schema
from oam.tools.approval import declined, gated, refusal
from oam.tools.tool import Tool

_NOT_THE_ROWS_FAULT = (
    *("model_unavailable", "rate_limited", "busy", "cancelled"),
    *("usage", "invalid_schema"),
)
_TRUNCATED = "the answer was cut off at the token limit"


class Answerer:
    """`pattern` has the instructions, tools and options. `shared` is attached to every prompt."""

    def __init__(
        self,
        pattern: Agent,
        model: Model,
        prompts: Prompts,
        shared: Sequence[Content],
        schema: Schema[Any] | None,
        watcher: Watcher,
        *,
        is_scored: bool,
    ) -> None:
        self._conversation = pattern.conversation
        self._options = replace(
            pattern.options,
            top_logprobs=SCORED_ALTERNATIVES if is_scored else None,
            scores_forced_tokens=False,
        )
        self._model = model
        self._prompts = prompts
        self._shared = shared
        self._schema = schema
        self._fields = Fields(schema)
        self._watcher = watcher
        self._asking = asyncio.Lock()

    async def answer(self, row: Row) -> Result:
        """Raises only what would fail every other row too."""
        calls: list[JSONObject] = []
        try:
            return replace(await self._turn(row, calls), tool_calls=calls)
        except OamError as error:
            if error.code in _NOT_THE_ROWS_FAULT or isinstance(error, ToolLost):
                raise
            return Result(error=well_formed(error.message), tool_calls=calls)

    async def _turn(self, row: Row, calls: list[JSONObject]) -> Result:
        if row.path:
            info = self._model.info
            prompt = await asyncio.to_thread(self._prompts.for_file, row, self._shared, info)
        else:
            prompt = self._prompts.for_cells(row, self._shared)
        unapproved: list[str] = []
        written, scores = "", list[TokenScore]()
        agent = self._agent(row, unapproved)
        async with agent.stream_from([prompt], schema=self._schema) as events:
            async for event in events:
                assert not isinstance(event, Paused)
                if isinstance(event, Completed):
                    outcome = event
                    continue
                self._watcher.step_progress(row, event)
                if isinstance(event, ModelStep):
                    written, scores = "", []
                elif isinstance(event, Partial):
                    written += event.delta
                    scores += event.scores
                elif isinstance(event, ToolCallCompleted):
                    calls.append(_call_json(event.record))
        return Result(
            answer=loads(outcome.text) if outcome.structured else outcome.text,
            probabilities=self._fields.probabilities(written, scores),
            error=_TRUNCATED if outcome.truncated else next(iter(unapproved), None),
        )

    def _agent(self, row: Row, unapproved: list[str]) -> Agent:
        """`unapproved` gets the reasons why calls did not run that nobody could be asked about."""
        tools = {tool.name: tool for tool in self._conversation.tools}

        async def in_turn(tool: Tool, call: ToolCall) -> str | None:
            async with self._asking:
                with self._watcher.deciding(row):
                    reason = await refusal(tools[tool.name], call)
            if reason and not reason.startswith(declined("")):
                unapproved.append(reason)
            return reason

        conversation = replace(self._conversation, tools=gated(tools.values(), in_turn))
        agent = Agent(model=self._model, history=conversation)
        agent.options = self._options
        return agent


def _call_json(record: ToolRecord) -> JSONObject:
    call = {"name": record.call.name, "arguments": record.call.arguments}
    return call | {"error": record.output} if record.is_error else call
