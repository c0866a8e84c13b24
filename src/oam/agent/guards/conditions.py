"""For a request to act only if something holds: first the lookup, then the action, if it does."""

from oam.agent.guards.lookups import lookups
from oam.agent.guards.proposal import Proposal, Verdict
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
    actions = [call for call in proposal.calls if await _is_action(proposal, call.name)]
    if not actions or not await questions.has_condition(request_text(step.entries)):
        return None
    if len(actions) < len(proposal.calls):
        reason = "The request has a condition, which the other calls may settle."
        return Verdict("putOff", reason, put_off=tuple(actions))
    tools = await lookups(step, step.enabled, questions)
    if not tools:
        return None
    names = " or ".join(tool.name for tool in tools)
    reason = f"The request has a condition. Call {names} first to check it."
    return Verdict("handedBack", reason, suggests_a_call=True)


async def _after_the_lookup(proposal: Proposal) -> Verdict | None:
    step, questions = proposal.step, proposal.questions
    request, results = request_text(step.entries), results_so_far(step.entries)
    would_act = any([await _is_action(proposal, call.name) for call in proposal.calls])
    if proposal.calls and not would_act:
        return None
    if any([await _is_action(proposal, result.name) for result in results]):
        return None
    if not await questions.has_condition(request):
        return None
    finding = await questions.is_met(request, results)
    if finding is None or finding.is_met == would_act:
        return None
    if would_act:
        return Verdict("handedBack", f"The request's condition is not met. {finding.thought}")
    reason = (
        f"The request's condition is met. {finding.thought} Now call the tool that it asks for."
    )
    return Verdict("handedBack", reason, suggests_a_call=True)


async def _is_action(proposal: Proposal, name: str) -> bool:
    tool = next((tool for tool in proposal.step.tools if tool.name == name), None)
    return tool is not None and await proposal.questions.changes_something(tool)
