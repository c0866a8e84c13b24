"""The guard `agreement`: a character does what the player agrees to, and nothing else.

A player agrees in reply to an offer, turns things down and haggles, so each line is read
together with the character's last one, in every turn.
"""

from collections.abc import Collection

from oam.agent.guards.asides import Question
from oam.agent.guards.proposal import Proposal, Verdict
from oam.agent.guards.suggestions import actions, either_of, lookups
from oam.core.transcript import Answer, results_so_far
from oam.families.step import Step
from oam.game.world import shortened

_QUOTED_CHARS = 300
_WHAT_THE_PLAYER_DOES = Question(
    "A player talks to a character in a game. Say what the player does. Answer Order if the player"
    " buys, sells, accepts an offer or wants something done now. Answer Question if the player asks"
    " for a price, or for a fact about goods, places or other people. Answer Refuse if the player"
    " declines, haggles or puts it off. Answer Chat for all else.",
    (
        ("Character: A lantern is 6 coins.\nPlayer: fine, hand it over", "Order"),
        ("Character: Welcome!\nPlayer: got any rope for sale?", "Question"),
        ("Character: The map costs 9.\nPlayer: I'd give you 5 for it, no more", "Refuse"),
        ("Character: Here is your pie.\nPlayer: Merci, ça a l'air délicieux !", "Chat"),
        ("Character: Well?\nPlayer: could you unlock this chest for me?", "Order"),
        ("Character: Shall I mend it?\nPlayer: Vielleicht morgen.", "Refuse"),
        ("Character: Hello.\nPlayer: I might need a boat some day", "Chat"),
        ("Character: Will you find my cat?\nPlayer: Sí, cuenta conmigo", "Order"),
        ("Character: Yes?\nPlayer: tell me what a bath would cost", "Question"),
        ("Character: Hm.\nPlayer: were you born this grumpy?", "Chat"),
        ("Character: Good day.\nPlayer: Wer wohnt in der Burg?", "Question"),
    ),
    max_tokens=1,
)
_OTHER_ANSWERS = ("Question", "Refuse", "Chat")


class Agreement:
    """For one turn. `unasked_tools` need nobody's agreement."""

    def __init__(self, line: str, unasked_tools: Collection[str]) -> None:
        self._line = line
        self._unasked_tools = unasked_tools

    async def judge(self, proposal: Proposal) -> Verdict | None:
        if not _has_a_choice(proposal.step):
            return None
        if proposal.calls:
            return await self._on_calls(proposal)
        return await self._on_words(proposal)

    async def _on_calls(self, proposal: Proposal) -> Verdict | None:
        step = proposal.step
        calls = [call for call in await proposal.actions() if call.name not in self._unasked_tools]
        if not calls or await self._odds(proposal, "Order") > 0:
            return None
        reason = "The player has not agreed to that."
        is_first_try = not (step.objections or results_so_far(step.entries))
        is_all = len(calls) == len(proposal.calls)
        if is_first_try and is_all and (verdict := await self._look_it_up(proposal)):
            return verdict
        return Verdict("putOff", reason, put_off=tuple(calls))

    async def _on_words(self, proposal: Proposal) -> Verdict | None:
        step = proposal.step
        if step.objections:
            return None
        if verdict := await self._carry_it_out(proposal):
            return verdict
        if results_so_far(step.entries):
            return None
        return await self._look_it_up(proposal)

    async def _look_it_up(self, proposal: Proposal) -> Verdict | None:
        """A character would rather invent a price than ask its tools."""
        tools = await lookups(proposal.step, proposal.step.enabled, proposal.questions)
        if not tools or await self._odds(proposal, "Question") <= 0:
            return None
        reason = f"The player only asks. Call {either_of(tools)} to find the answer."
        return Verdict("handedBack", reason, advice="call")

    async def _carry_it_out(self, proposal: Proposal) -> Verdict | None:
        step = proposal.step
        tools = await actions(step, proposal.questions)
        tools = [tool for tool in tools if tool.name not in self._unasked_tools]
        called = {result.name for result in results_so_far(step.entries)}
        if not tools or any(tool.name in called for tool in tools):
            return None
        if await self._odds(proposal, "Order") <= 0:
            return None
        reason = (
            f"Nothing has been done yet. If the player asks for it, call {either_of(tools)} now."
        )
        return Verdict("handedBack", reason, advice="call")

    async def _odds(self, proposal: Proposal, answer: str) -> float:
        """Against the likeliest other answer."""
        said = [entry.text for entry in proposal.step.entries if isinstance(entry, Answer)]
        last = shortened(said[-1], _QUOTED_CHARS) if said else "Yes?"
        text = f"Character: {last}\nPlayer: {self._line}"
        reply = await proposal.questions.asides.ask(_WHAT_THE_PLAYER_DOES, text)
        others = {"Order", *_OTHER_ANSWERS} - {answer}
        return min(reply.log_odds(answer, other) for other in others)


def _has_a_choice(step: Step) -> bool:
    """A call that the game forces is the game's own decision."""
    return step.mode == "allowed" or step.may_decline
