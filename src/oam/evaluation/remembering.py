"""A model that runs each greedy step only once, so that trying other guards costs little."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from msgspec.structs import replace

from oam.agent.summary import as_lines
from oam.core.calls import new_call_id
from oam.core.json import dumps
from oam.families.step import Step
from oam.models.model import Delta, Model, StepEnd, Wrapper


class Remembering(Wrapper):
    def __init__(self, model: Model) -> None:
        self.info = model.info
        self._model = model
        self.steps: dict[str, list[Delta | StepEnd]] = {}

    async def step(self, step: Step) -> AsyncGenerator[Delta | StepEnd]:
        key = _key(step)
        if key not in self.steps:
            async with aclosing(self._model.step(step)) as items:
                self.steps[key] = [item async for item in items]
        for item in self.steps[key]:
            if isinstance(item, StepEnd):
                item = replace(item, calls=[replace(c, id=new_call_id()) for c in item.calls])
            yield item


def _key(step: Step) -> str:
    tools = [tool.definition for tool in step.tools]
    steering = [step.mode, step.may_decline, step.objections, step.rejection]
    return dumps([step.instructions, tools, as_lines(step.entries), *steering])
