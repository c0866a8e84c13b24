"""Narrow questions that guards put to the model itself, so that they need know no language.

A small model is a poor judge of its own call, but good at each of these, given a few examples.
"""

from typing import NamedTuple

from oam.agent.guards.asides import Asides, Question
from oam.core.json import JSON, spaced
from oam.core.transcript import Output
from oam.tools.tool import Tool

_DESCRIPTION_CHARS = 200
_LIKELY = 0.5
_SURE = 2.0
"""In nats of log-odds: 62% and 88%. A guard that steps in wrongly spoils a call that was right."""

_READS_OR_CHANGES = Question(
    "Say whether the tool only reads or works out information, or changes something."
    " Answer Reads or Changes.",
    (
        ("get_rate: Exchange rate.", "Reads"),
        ("book_cab: Order a taxi.", "Changes"),
        ("mute", "Changes"),
        ("solve: Roots of an equation.", "Reads"),
    ),
    max_tokens=1,
)
_CONDITION = Question(
    "Copy the if-clause out of each message: the condition under which something is to be done."
    " If the message has no if-clause, write None.",
    (
        ("Message: Book a cab and text Ann.", "None"),
        ("Message: is the gate open? if so shut it", "if the gate is open"),
        ("Message: find my ticket and cancel it, its the wrong day", "None"),
        ("Message: sell only when the price is over 90", "if the price is over 90"),
        ("Message: Tell me if it will rain.", "None"),
        ("Message: Bestell Öl, außer der Tank ist voll.", "if the tank is not full"),
        ("Message: Ferme la porte, il fait froid. Et quelle heure est-il ?", "None"),
    ),
    max_tokens=1,
)
_ACTION_OR_QUESTION = Question(
    "Say what each message wants. Answer Question if it only wants to know, find or see something,"
    " or just chats. Answer Action if any part of it wants something done: changed, added, booked,"
    " sent, set or removed.",
    (
        ("Message: how much is left on my card", "Question"),
        ("Message: lamp off pls", "Action"),
        ("Message: when does it open? also get me a seat", "Action"),
        ("Message: show me the cheap ones, nothing over 20", "Question"),
        ("Message: Ann ran 5k today, note that down", "Action"),
        ("Message: Busca vuelos a Roma y dime el precio", "Question"),
        ("Message: I'll take the blue one", "Action"),
        ("Message: find out who has the key", "Question"),
    ),
    max_tokens=1,
)
_ASKS_FOR_OPTION = Question(
    "Say whether the message asks for the option, in whatever words."
    " Answer Yes, or No if the message says nothing about it.",
    (
        ('Message: get me a cab, a big one, there are six of us\nOption: size = "xl"', "Yes"),
        ("Message: print the report\nOption: copies = 3", "No"),
        (
            "Message: Schick das an Tom, aber schnell\nOption: express = true (Next-day delivery)",
            "Yes",
        ),
        ("Message: wipe the cache on my phone and update it\nOption: force = true", "No"),
        ('Message: a table for tonight please\nOption: area = "garden" (Where to sit)', "No"),
        ("Message: lend it to her for a fortnight\nOption: days = 14", "Yes"),
    ),
    max_tokens=1,
)
_IS_MET = Question(
    "A request has a condition. Compare it with what was found, in one short sentence."
    " Then say whether the condition is met: Yes or No.",
    (
        (
            'Request: sell if the price is over 90\nFound: {"price": 72}',
            "Condition: price over 90. Found: 72, which is less than 90. Met: No",
        ),
        (
            'Request: is the gate shut? if not, shut it\nFound: {"gate": "open"}',
            "Condition: gate not shut. Found: it is open, so not shut. Met: Yes",
        ),
    ),
    max_tokens=80,
)


class Finding(NamedTuple):
    is_met: bool
    thought: str


class Questions:
    """Where the model does not say, or is not sure, each answer is false."""

    def __init__(self, asides: Asides) -> None:
        self.asides = asides

    async def changes_something(self, tool: Tool) -> bool:
        return await self._odds_of_a_change(tool) > 0

    async def only_reads(self, tool: Tool) -> bool:
        return await self._odds_of_a_change(tool) < 0

    async def has_condition(self, request: str) -> bool:
        reply = await self.asides.ask(_CONDITION, f"Message: {request}")
        return reply.log_odds("if", "None") > _SURE

    async def wants_an_action(self, request: str) -> bool:
        return await self._odds_of_an_action(request) > _LIKELY

    async def wants_no_action(self, request: str) -> bool:
        return await self._odds_of_an_action(request) < -_SURE

    async def is_silent_on(self, request: str, option: str, value: JSON, description: str) -> bool:
        text = f"Message: {request}\nOption: {option} = {spaced(value)}"
        if description:
            text += f" ({description[:_DESCRIPTION_CHARS]})"
        reply = await self.asides.ask(_ASKS_FOR_OPTION, text)
        return reply.log_odds("No", "Yes") > _SURE

    async def is_met(self, request: str, results: list[Output]) -> Finding | None:
        """None if the model does not say."""
        found = " ".join(result.text for result in results)
        reply = await self.asides.ask(_IS_MET, f"Request: {request}\nFound: {found}")
        thought, _, verdict = reply.text.rpartition("Met:")
        for word, is_met in (("Yes", True), ("No", False)):
            if verdict.strip(" .\n") == word:
                return Finding(is_met, thought.strip())
        return None

    async def _odds_of_a_change(self, tool: Tool) -> float:
        described = f"{tool.name}: {tool.description[:_DESCRIPTION_CHARS]}".removesuffix(": ")
        reply = await self.asides.ask(_READS_OR_CHANGES, described)
        return reply.log_odds("Changes", "Reads")

    async def _odds_of_an_action(self, request: str) -> float:
        reply = await self.asides.ask(_ACTION_OR_QUESTION, f"Message: {request}")
        return reply.log_odds("Action", "Question")
