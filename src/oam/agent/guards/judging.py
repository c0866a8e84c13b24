"""Runs the guards on a proposed step."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from oam.agent.guards.conditions import conditions
from oam.agent.guards.dates import dates
from oam.agent.guards.doubted import doubted
from oam.agent.guards.proposal import Guard, Proposal, Verdict
from oam.agent.guards.repeats import repeats
from oam.agent.guards.unasked import unasked
from oam.agent.guards.unfinished import unfinished
from oam.agent.guards.unknown_ids import unknown_ids
from oam.agent.guards.unstated_options import unstated_options
from oam.core.calls import ToolCall
from oam.core.events import Intervention
from oam.core.guard_names import GuardName
from oam.families.step import Objection

_GUARDS: dict[GuardName, Guard] = {
    "doubted": doubted,
    "unasked": unasked,
    "unknown-ids": unknown_ids,
    "conditions": conditions,
    "dates": dates,
    "unfinished": unfinished,
    "unstated-options": unstated_options,
    "repeats": repeats,
}
"""In the order in which they judge."""


class Judgement(NamedTuple):
    calls: tuple[ToolCall, ...]
    """Those that run now."""
    interventions: tuple[Intervention, ...] = ()
    objection: Objection | None = None
    failure: str | None = None


async def judge(
    proposal: Proposal, names: Sequence[GuardName], own_guards: Mapping[GuardName, Guard]
) -> Judgement:
    """Each guard hands a step back once at most: what the model writes then, it means."""
    have_objected = {objection.guard for objection in proposal.step.objections}
    guards: list[tuple[str, Guard]] = [("one-call", _one_call)]
    guards += [(name, guard) for name, guard in {**own_guards, **_GUARDS}.items() if name in names]
    done: tuple[Intervention, ...] = ()
    for name, guard in guards:
        verdict = await guard(proposal)
        if verdict is None or (verdict.action == "handedBack" and name in have_objected):
            continue
        calls = verdict.put_off or proposal.calls
        done += (Intervention(name, verdict.action, verdict.reason, calls),)
        if verdict.action == "failed":
            return Judgement((), done, failure=verdict.reason)
        if verdict.action == "handedBack":
            return Judgement((), done, Objection(name, verdict.reason, verdict.advice))
        sooner = tuple(call for call in proposal.calls if call not in verdict.put_off)
        proposal = replace(proposal, calls=sooner)
    return Judgement(proposal.calls, done)


async def _one_call(proposal: Proposal) -> Verdict | None:
    """Always on: not every back end can be held to a single call."""
    if proposal.allows_several or len(proposal.calls) <= 1:
        return None
    return Verdict("putOff", "Only one call at a time is allowed.", put_off=proposal.calls[1:])
