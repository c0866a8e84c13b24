"""Against a call that the profile's readout spoke against.

A bias moves only the first token. A model that is set on calling then announces its call in a
sentence, or writes it as bare JSON. It gives up once it has read why.
"""

from oam.agent.guards.proposal import Proposal, Verdict

_REASON = "Call no tool for this. Answer in words, or ask for what is missing."


async def doubted(proposal: Proposal) -> Verdict | None:
    if not proposal.is_doubted or proposal.step.mode != "allowed":
        return None
    return Verdict("handedBack", _REASON, advice="answer")
