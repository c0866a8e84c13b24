"""Runs one round's calls together."""

import asyncio
import time
from collections.abc import AsyncGenerator, Sequence

from oam.core.calls import ToolCall, ToolOutput, ToolRecord
from oam.core.errors import ToolLost
from oam.core.events import ToolCallCompleted, ToolCallStarted
from oam.core.turn import Turn
from oam.tools.approval import refusal
from oam.tools.tool import Run, Tool


async def run_round(
    turn: Turn, tools: Sequence[Tool]
) -> AsyncGenerator[ToolCallStarted | ToolCallCompleted]:
    """Fills `turn.round`, but for external calls. Closing the stream stops what still runs."""
    assert turn.round
    named = {tool.name: tool for tool in tools}
    running: list[asyncio.Task[tuple[ToolCall, ToolOutput, float]]] = []
    objections: list[str | None] = []
    for call in turn.round.calls:  # nothing starts while a person is still deciding
        objection = _objection(call, named, turn)
        if not objection:
            turn.calls_used += 1  # also if it is declined, or a forced call would be made again
            objection = await refusal(named[call.name], call)
        objections.append(objection)
    try:
        for call, objection in zip(turn.round.calls, objections, strict=True):
            if objection:
                yield complete(turn, call, ToolOutput.error(objection))
                continue
            if run := named[call.name].run:
                running.append(asyncio.create_task(_timed(run, call)))
            yield ToolCallStarted(call, "local" if run else "client")
        while running:
            done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            for task in [task for task in running if task in done]:
                running.remove(task)
                yield complete(turn, *task.result())
    finally:
        for task in running:
            task.cancel()
        await asyncio.gather(*running, return_exceptions=True)


def complete(
    turn: Turn, call: ToolCall, output: ToolOutput, seconds: float = 0
) -> ToolCallCompleted:
    assert turn.round
    turn.round.outputs[call.id] = output
    turn.records.append(ToolRecord(call, output.value, output.is_error, round(seconds, 3)))
    return ToolCallCompleted(turn.records[-1])


def _objection(call: ToolCall, tools: dict[str, Tool], turn: Turn) -> str | None:
    """Why the call must not run, in words for the model."""
    if turn.calls_used >= turn.options.max_tool_calls:
        return f"the limit of {turn.options.max_tool_calls} tool calls is reached; answer now"
    if not tools:
        return "no tool can be called now; answer with what you have"
    if call.name not in tools:
        return f"no tool named {call.name!r} can be called now; the choice is {', '.join(tools)}"
    if problem := tools[call.name].parameters.problem(call.arguments):
        return f"invalid arguments: {problem}"
    return None


async def _timed(run: Run, call: ToolCall) -> tuple[ToolCall, ToolOutput, float]:
    start = time.monotonic()
    try:
        output = await run(call)
    except ToolLost:
        raise
    except Exception as error:
        output = ToolOutput.from_python(error)
    return call, output, time.monotonic() - start
