"""Runs the guards on a proposed step."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from oam.agent.guards.conditions import conditions
from oam.agent.guards.proposal import Guard, Proposal, Verdict
from oam.agent.guards.repeats import repeats
from oam.agent.guards.unknown_ids import unknown_ids
from oam.core.calls import ToolCall, ToolOutput
from oam.core.events import Intervention
from oam.core.guard_names import GuardName
from oam.core.transcript import Calls, Entry, Output
from oam.core.words import paragraphs
from oam.families.step import ObjectionKind

_GUARDS: dict[GuardName, Guard] = {
    "unknown-ids": unknown_ids,
    "conditions": conditions,
    "repeats": repeats,
}
"""In the order in which they judge."""


class Objection(NamedTuple):
    """Why a step was handed back. The model reads it once, and no transcript keeps it."""

    reason: str
    calls: tuple[ToolCall, ...]
    kind: ObjectionKind

    def after(self, entries: Sequence[Entry]) -> list[Entry]:
        """It is the result of each call or, where the model began to answer, follows the last."""
        if self.calls:
            text = ToolOutput.error(f"not run. {self.reason}").text
            return [*entries, Calls(self.calls), *(Output(c.id, c.name, text) for c in self.calls)]
        *earlier, last = entries
        if not isinstance(last, Output):
            return list(entries)
        return [*earlier, replace(last, text=paragraphs(last.text, f"({self.reason})"))]


class Judgement(NamedTuple):
    calls: tuple[ToolCall, ...]
    """Those that run now."""
    interventions: tuple[Intervention, ...] = ()
    objection: Objection | None = None
    failure: str | None = None


async def judge(proposal: Proposal, names: Sequence[GuardName], *, may_object: bool) -> Judgement:
    """A model hears one objection to a step. Without `may_object`, it has turned that down."""
    guards: list[tuple[str, Guard]] = [("one-call", _one_call)]
    guards += [(name, guard) for name, guard in _GUARDS.items() if name in names]
    done: tuple[Intervention, ...] = ()
    for name, guard in guards:
        verdict = await guard(proposal)
        if verdict is None or (verdict.action == "handedBack" and not may_object):
            continue
        calls = verdict.put_off or proposal.calls
        done += (Intervention(name, verdict.action, verdict.reason, calls),)
        if verdict.action == "failed":
            return Judgement((), done, failure=verdict.reason)
        if verdict.action == "handedBack":
            kind: ObjectionKind = "suggestsCall" if verdict.suggests_a_call else "other"
            return Judgement((), done, Objection(verdict.reason, calls, kind))
        sooner = tuple(call for call in proposal.calls if call not in verdict.put_off)
        proposal = replace(proposal, calls=sooner)
    return Judgement(proposal.calls, done)


async def _one_call(proposal: Proposal) -> Verdict | None:
    """Always on: not every back end can be held to a single call."""
    if proposal.allows_several or len(proposal.calls) <= 1:
        return None
    return Verdict("putOff", "Only one call at a time is allowed.", put_off=proposal.calls[1:])
