"""Against an action in reply to a message that only asks or chats."""

from oam.agent.guards.proposal import Proposal, Verdict
from oam.core.transcript import request_text, turn_starts


async def unasked(proposal: Proposal) -> Verdict | None:
    step = proposal.step
    if step.mode != "allowed" or len(turn_starts(step.entries)) > 1:
        return None  # "and the hall?" may well ask for an action
    proposed = await proposal.actions()
    if not proposed or not await proposal.questions.wants_no_action(request_text(step.entries)):
        return None
    names = " or ".join(dict.fromkeys(call.name for call in proposed))
    return Verdict("handedBack", f"Nothing is to be changed, so do not call {names}.")
