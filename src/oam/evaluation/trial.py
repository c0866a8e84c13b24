"""Runs one case to its end, playing the tools from the case's outputs."""

import time
from typing import Annotated

from msgspec import Meta, Struct, field

from oam.core.calls import ToolCall, ToolOutput, new_call_id, replayed_arguments
from oam.core.errors import BadValue
from oam.core.json import JSON, JSONObject, Place
from oam.evaluation.cases import Case
from oam.evaluation.scoring import fault, matching_answers, unasked_actions
from oam.evaluation.targets import CaseFailed, Target

MAX_ROUNDS = 4


class Result(Struct, frozen=True, kw_only=True):
    id: str | int
    category: str
    right: bool
    reason: str | None
    seconds: float
    calls: list[JSONObject]
    text: str
    unasked_actions: list[str] | None = field(name="unaskedActions")
    """None if the case does not say which tools are actions."""


class _Function(Struct):
    name: str
    arguments: JSON = "{}"


class _Call(Struct):
    function: _Function
    id: str | None = None


class _Message(Struct):
    content: str | None = None
    tool_calls: list[_Call] | None = None


class _Choice(Struct):
    message: _Message


class _Reply(Struct):
    choices: Annotated[list[_Choice], Meta(min_length=1)]


async def run_case(case: Case, target: Target, settings: JSONObject, tool_choice: str) -> Result:
    """`settings` go into every request, and `tool_choice` into the first."""
    messages = [*case.messages]
    tools = {"tools": case.tools} if case.tools else {}
    choice = {"tool_choice": tool_choice} if tools and tool_choice != "auto" else {}
    made: list[ToolCall] = []
    played: set[int] = set()
    text, start = "", time.perf_counter()
    try:
        for _ in range(MAX_ROUNDS + 1):
            reply = await target(settings | tools | choice | {"messages": messages})
            message = Place("the reply").convert(reply, _Reply).choices[0].message
            text, choice = message.content or "", {}
            calls = [
                ToolCall(
                    c.id or new_call_id(), c.function.name, replayed_arguments(c.function.arguments)
                )
                for c in message.tool_calls or ()
            ]
            made += calls
            if not (calls and case.is_whole_turn):
                break
            messages += _round(text, calls, case, played)
        reason = fault(case, made, text)
    except (CaseFailed, BadValue) as error:
        reason = f"failed: {error}"
    return Result(
        id=case.id,
        category=case.category,
        right=reason is None,
        reason=reason,
        seconds=round(time.perf_counter() - start, 3),
        calls=[{"name": call.name, "arguments": call.arguments} for call in made],
        text=text,
        unasked_actions=unasked_actions(case, made) if case.actions else None,
    )


def _round(text: str, calls: list[ToolCall], case: Case, played: set[int]) -> list[JSONObject]:
    listed = [call.openai_json() for call in calls]
    results = [
        {"role": "tool", "tool_call_id": call.id, "content": _output(call, case, played).text}
        for call in calls
    ]
    return [{"role": "assistant", "content": text, "tool_calls": listed}, *results]


def _output(call: ToolCall, case: Case, played: set[int]) -> ToolOutput:
    """`played` holds the results that have been given, so that a repeated call gets the next."""
    if case.results and (matches := matching_answers(case, call)):
        index = next((index for index in matches if index not in played), matches[-1])
        played.add(index)
        return ToolOutput(case.results[index])
    return ToolOutput((case.outputs or {}).get(call.name, "Error: not available"))
