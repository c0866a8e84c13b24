"""Against a model that looks something up, and then answers without doing what was asked."""

from oam.agent.guards.proposal import Proposal, Verdict
from oam.agent.guards.suggestions import actions, either_of
from oam.core.transcript import request_text


async def unfinished(proposal: Proposal) -> Verdict | None:
    step, questions = proposal.step, proposal.questions
    if proposal.calls or step.mode != "allowed" or step.objections:
        return None
    if not await proposal.has_only_looked_up():
        return None
    request = request_text(step.entries)
    tools = await actions(step, questions)
    if not tools or not await questions.wants_an_action(request):
        return None
    if await questions.has_condition(request):
        return None
    reason = f"Nothing has been done yet. If you have what it takes, call {either_of(tools)} now."
    return Verdict("handedBack", reason, advice="call")
