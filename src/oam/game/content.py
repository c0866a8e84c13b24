"""Has the model make up game content that fits a schema."""

from collections.abc import Iterable
from typing import Any

from msgspec.structs import replace

from oam.agent.agent import Agent, ModelLike, ToolLike, as_model, as_tool
from oam.agent.blocking import wait_for
from oam.core.events import Completed
from oam.core.json import JSON, dumps
from oam.core.words import paragraphs
from oam.game.asking import runnable

_INSTRUCTIONS = "You write content for a game. Make it vivid, brief and true to the context."


class ContentGenerator:
    """Keeps no state, so requests may run at the same time."""

    def __init__(
        self,
        *,
        model: ModelLike = None,
        instructions: str | None = None,
        temperature: float | None = None,
    ) -> None:
        self.model = as_model(model)
        self._instructions = _INSTRUCTIONS if instructions is None else instructions
        self._temperature = temperature

    async def generate(
        self, prompt: str, schema: object, *, context: JSON = None, tools: Iterable[ToolLike] = ()
    ) -> Any:
        """`schema` is a JSON Schema, or a type such as a dataclass."""
        agent = Agent(
            self._instructions, tools=runnable(tuple(map(as_tool, tools))), model=self.model
        )
        agent.options = replace(agent.options, temperature=self._temperature)
        given = "" if context is None else f"Context: {dumps(context)}"
        outcome = await agent.respond(paragraphs(prompt, given), schema=schema)
        assert isinstance(outcome, Completed)
        return outcome.value

    def generate_sync(
        self, prompt: str, schema: object, *, context: JSON = None, tools: Iterable[ToolLike] = ()
    ) -> Any:
        return wait_for(self.generate(prompt, schema, context=context, tools=tools))
