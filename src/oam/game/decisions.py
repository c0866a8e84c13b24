"""Has the model choose among given options."""

import asyncio
from collections.abc import Iterable, Sequence
from contextlib import suppress

from msgspec import Struct
from msgspec.structs import replace

from oam.agent.agent import Agent, ModelLike, ToolLike, as_model, as_tool
from oam.agent.blocking import wait_for
from oam.agent.policy import lenient_choice
from oam.core.calls import ToolRecord
from oam.core.errors import OamError
from oam.core.events import Completed, Usage
from oam.core.json import JSON
from oam.core.words import paragraphs
from oam.game.asking import BLOCKED, Tolerant, as_text, runnable
from oam.game.persona import Persona
from oam.schema.shape import closed_object
from oam.tools.tool import checked_set

_INSTRUCTIONS = "You decide what happens next in a game. Choose the option that makes most sense."
# With the instructions, where it stays cached.
_FORM = (
    "Answer in JSON: your reasoning in one sentence, the id of your choice, and your confidence"
    " from 0 to 100."
)
_MOST_TOKENS = 512
"""For each step. A decision that runs on past this fails."""


class Option(Struct, frozen=True):
    id: str
    description: str = ""


class Decision(Struct, frozen=True, kw_only=True):
    option_id: str
    reasoning: str = ""
    confidence: int | None
    """From 0 to 100. None if the model gave no such whole number."""
    tool_calls: tuple[ToolRecord, ...] = ()
    usage: Usage = Usage()
    is_fallback: bool = False


class Question:
    """`situation` and `context` are text or JSON. `fallback` is the choice if the model refuses."""

    def __init__(
        self,
        situation: JSON,
        options: Iterable[str | Option],
        *,
        actor: Persona | None = None,
        context: JSON = None,
        tools: Iterable[ToolLike] = (),
        tool_choice: str = "auto",
        fallback: str | None = None,
    ) -> None:
        given = (Option(option) if isinstance(option, str) else option for option in options)
        self.options = [replace(option, id=option.id.strip()) for option in given]
        self.ids = [option.id for option in self.options]
        if not (self.ids and all(self.ids)) or len(set(self.ids)) < len(self.ids):
            raise OamError("usage", "'options' needs one or more ids, none blank and no two alike")
        self.fallback = fallback and fallback.strip()
        if fallback is not None and self.fallback not in self.ids:
            raise OamError("usage", f"'fallbackOptionID': {fallback!r} is not one of the options")
        self.tools = runnable(checked_set(map(as_tool, tools)))
        self.tool_choice = lenient_choice(tool_choice, self.tools)
        self.actor = actor
        listed = (": ".join(filter(None, [o.id, o.description.strip()])) for o in self.options)
        self.prompt = "\n".join(
            filter(None, [as_text(situation), as_text(context), f"Options: {'; '.join(listed)}"])
        )


class DecisionEngine:
    """Keeps no state, so decisions may run at the same time."""

    def __init__(
        self,
        *,
        model: ModelLike = None,
        instructions: str | None = None,
        temperature: float | None = None,
        max_tool_rounds: int = 2,
    ) -> None:
        self.model = as_model(model)
        self._instructions = _INSTRUCTIONS if instructions is None else instructions
        self._temperature = temperature
        self._max_tool_rounds = max_tool_rounds

    async def decide(self, question: Question) -> Decision:
        if len(question.ids) == 1:
            return Decision(option_id=question.ids[0], confidence=100)
        actor = question.actor.outline if question.actor else ""
        agent = Agent(
            paragraphs(self._instructions, _FORM, actor),
            tools=question.tools,
            model=self.model,
            tool_choice=question.tool_choice,
            max_tool_rounds=self._max_tool_rounds,
            max_tokens=_MOST_TOKENS,
        )
        agent.options = replace(agent.options, temperature=self._temperature)
        members = {
            "reasoning": {"type": "string", "description": "One sentence"},
            "choice": {"type": "string", "enum": question.ids},
            "confidence": {"type": "integer", "minimum": 0, "maximum": 100},
        }
        try:
            outcome = await agent.respond(question.prompt, schema=Tolerant(closed_object(members)))
        except OamError as error:
            if error.code not in BLOCKED or question.fallback is None:
                raise
            return Decision(option_id=question.fallback, confidence=0, is_fallback=True)
        assert isinstance(outcome, Completed)
        return Decision(
            option_id=_matched(as_text(outcome.value.get("choice")), question.ids),
            reasoning=as_text(outcome.value.get("reasoning")),
            confidence=_confidence(outcome.value.get("confidence")),
            tool_calls=outcome.tool_calls,
            usage=outcome.usage,
        )

    def decide_sync(self, question: Question) -> Decision:
        return wait_for(self.decide(question))

    async def decide_many(
        self, questions: Sequence[Question], *, max_concurrency: int = 2
    ) -> list[Decision | OamError]:
        """In the questions' order. One that fails has its error in its place."""
        if max_concurrency < 1:
            raise OamError("usage", "max_concurrency must be at least 1")
        slots = asyncio.Semaphore(max_concurrency)

        async def decide(question: Question) -> Decision | OamError:
            async with slots:
                try:
                    return await self.decide(question)
                except OamError as error:
                    return error

        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(decide(question)) for question in questions]
        return [task.result() for task in tasks]


def _matched(choice: str, ids: Sequence[str]) -> str:
    alike = [option for option in ids if option.casefold() == choice.casefold()]
    if not alike:
        raise OamError("generation_failed", f"the model chose {choice!r}, which is not an option")
    return choice if choice in alike else alike[0]


def _confidence(value: JSON) -> int | None:
    with suppress(ValueError):
        if (number := float(as_text(value))).is_integer() and 0 <= number <= 100:
            return int(number)
    return None
