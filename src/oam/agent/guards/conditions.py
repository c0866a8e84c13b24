"""For a request to act only if something holds: first the lookup, then the action, if it does."""

from oam.agent.guards.proposal import Proposal, Verdict
from oam.agent.guards.suggestions import actions, either_of, lookups
from oam.core.transcript import request_text, results_so_far


async def conditions(proposal: Proposal) -> Verdict | None:
    step = proposal.step
    if step.mode != "allowed" or len(step.enabled) < 2:
        return None
    if results_so_far(step.entries):
        return await _after_the_lookup(proposal)
    return await _before_the_lookup(proposal)


async def _before_the_lookup(proposal: Proposal) -> Verdict | None:
    step, questions = proposal.step, proposal.questions
    proposed = await proposal.actions()
    if not proposed or not await questions.has_condition(request_text(step.entries)):
        return None
    if len(proposed) < len(proposal.calls):
        reason = "The request has a condition, which the other calls may settle."
        return Verdict("putOff", reason, put_off=tuple(proposed))
    tools = await lookups(step, step.enabled, questions)
    if not tools:
        return None
    reason = f"Change nothing yet. Call {either_of(tools)} first to check the condition."
    return Verdict("handedBack", reason, advice="call")


async def _after_the_lookup(proposal: Proposal) -> Verdict | None:
    step, questions = proposal.step, proposal.questions
    request = request_text(step.entries)
    would_act = bool(await proposal.actions())
    if proposal.calls and not would_act:
        return None
    if not await proposal.has_only_looked_up():
        return None
    tools = await actions(step, questions)
    if not tools or not await questions.has_condition(request):
        return None
    finding = await questions.is_met(request, results_so_far(step.entries))
    if finding is None or finding.is_met == would_act:
        return None
    if would_act:
        reason = f"{finding.thought} The condition is not met, so change nothing and answer."
        return Verdict("handedBack", reason, advice="answer")
    reason = f"{finding.thought} The condition is met, so call {either_of(tools)} now."
    return Verdict("handedBack", reason, advice="call")
