"""Narrow questions that guards put to the model itself, so that they need know no language.

A small model is a poor judge of its own call, but good at each of these, given a few examples.
"""

from collections import OrderedDict
from collections.abc import Callable, Sequence
from contextlib import aclosing
from typing import NamedTuple
from weakref import WeakKeyDictionary

from msgspec import Struct

from oam.core.events import Usage
from oam.core.sampling import GREEDY
from oam.core.transcript import Answer, Entry, Output, Prompt
from oam.families.step import Step
from oam.models.model import Delta, Model
from oam.tools.tool import Tool

_QUOTED_CHARS = 1200
"""A longer request or result is not asked about: it would take as long to read as the step did."""
_DESCRIPTION_CHARS = 200
_REMEMBERED_ANSWERS = 1024


class _Question(Struct, frozen=True):
    instructions: str
    examples: tuple[tuple[str, str], ...]
    max_tokens: int


_READS_OR_CHANGES = _Question(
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
_CONDITION = _Question(
    "Copy the if-clause out of each message: the condition under which something is to be done."
    " If the message has no if-clause, write None.",
    (
        ("Message: Book a cab and text Ann.", "None"),
        ("Message: is the gate open? if so shut it", "if the gate is open"),
        ("Message: find my ticket and cancel it, its the wrong day", "None"),
        ("Message: sell only when the price is over 90", "if the price is over 90"),
        ("Message: Tell me if it will rain.", "None"),
        ("Message: Bestell Öl, außer der Tank ist voll.", "if the tank is not full"),
    ),
    max_tokens=1,
)
_IS_MET = _Question(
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

_answers: WeakKeyDictionary[Model, OrderedDict[tuple[_Question, str], str]] = WeakKeyDictionary()


class Finding(NamedTuple):
    is_met: bool
    thought: str


class Questions:
    """Answers are remembered for as long as the model lives. `spend` hears of their tokens."""

    def __init__(self, model: Model, spend: Callable[[Usage], None]) -> None:
        self._model = model
        self._spend = spend

    async def changes_something(self, tool: Tool) -> bool:
        return _begins(await self._kind_of(tool), "Changes")

    async def only_reads(self, tool: Tool) -> bool:
        """Where the model does not say, this is as false as `changes_something`."""
        return _begins(await self._kind_of(tool), "Reads")

    async def has_condition(self, request: str) -> bool:
        return _begins(await self._ask(_CONDITION, f"Message: {request}"), "if")

    async def is_met(self, request: str, results: Sequence[Output]) -> Finding | None:
        """None if the model does not say."""
        found = " ".join(result.text for result in results)
        answer = await self._ask(_IS_MET, f"Request: {request}\nFound: {found}")
        thought, _, verdict = answer.rpartition("Met:")
        for word, is_met in (("Yes", True), ("No", False)):
            if verdict.strip(" .\n") == word:
                return Finding(is_met, thought.strip())
        return None

    async def _kind_of(self, tool: Tool) -> str:
        described = f"{tool.name}: {tool.description[:_DESCRIPTION_CHARS]}".removesuffix(": ")
        return await self._ask(_READS_OR_CHANGES, described)

    async def _ask(self, question: _Question, text: str) -> str:
        if len(text) > _QUOTED_CHARS:
            return ""
        answers, key = _answers.setdefault(self._model, OrderedDict()), (question, text)
        answer = answers.get(key)
        if answer is None:
            answer = await self._infer(question, text)
        answers[key] = answer
        answers.move_to_end(key)
        if len(answers) > _REMEMBERED_ANSWERS:
            answers.popitem(last=False)
        return answer

    async def _infer(self, question: _Question, text: str) -> str:
        examples: list[Entry] = []
        for asked, answered in question.examples:
            examples += [Prompt(asked), Answer(answered)]
        step = Step(
            instructions=question.instructions,
            entries=[*examples, Prompt(text)],
            sampling=GREEDY,
            max_tokens=question.max_tokens,
            is_aside=True,
        )
        if not await self._model.fits(step, self._model.info.context_size - question.max_tokens):
            return ""
        answer = ""
        async with aclosing(self._model.step(step)) as items:
            async for item in items:
                if isinstance(item, Delta):
                    answer += item.text
                else:
                    self._spend(item.usage)
        return answer


def _begins(answer: str, word: str) -> bool:
    """One token may hold only the start of the word."""
    start = answer.strip().lower()[: len(word)]
    return len(start) > 1 and word.lower().startswith(start)
