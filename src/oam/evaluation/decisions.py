"""The points in a case at which a model must choose between a call and words."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from oam.core.calls import ToolCall, ToolOutput, new_call_id
from oam.core.transcript import Calls, Entry, Output
from oam.evaluation.cases import Case
from oam.families.step import Step
from oam.server.codecs.chat import ChatCodec


class Decision(NamedTuple):
    step: Step
    should_call: bool


def decisions(case: Case) -> Iterator[Decision]:
    """Along the right course of the turn, whatever a model would have done before."""
    if case.answers is None or not case.tools:
        return
    chat = ChatCodec({"messages": case.messages, "tools": case.tools}).chat
    step = Step(
        instructions=chat.instructions,
        entries=chat.entries,
        tools=chat.tools,
        enabled=chat.tools,
        mode="allowed",
    )
    yield Decision(step, bool(case.answers))
    if not case.is_whole_turn:
        return
    rounds = _right_rounds(case)
    for done, entries in enumerate(rounds, 1):
        step = replace(step, entries=[*step.entries, *entries])
        yield Decision(step, done < len(rounds))


def _right_rounds(case: Case) -> list[list[Entry]]:
    """Neighbouring calls of one tool share a round."""
    rounds: list[list[tuple[ToolCall, Output]]] = []
    for index, answer in enumerate(case.answers or ()):
        ((name, accepted),) = answer.items()
        arguments = {
            key: values[0] for key, values in accepted.items() if values[:1] not in ([], [""])
        }
        call = ToolCall(new_call_id(), name, arguments)
        value = case.results[index] if case.results else (case.outputs or {}).get(name, "")
        if not rounds or rounds[-1][0][0].name != name:
            rounds.append([])
        rounds[-1].append((call, Output(call.id, name, ToolOutput(value).text)))
    return [
        [Calls(tuple(call for call, _ in pairs)), *(output for _, output in pairs)]
        for pairs in rounds
    ]
