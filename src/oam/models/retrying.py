"""Tries a step again while the model is busy or still loading."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing

from oam.core.errors import OamError
from oam.families.step import Step
from oam.models.model import Delta, Model, StepEnd, Wrapper

_PASSING = ("rate_limited", "busy", "model_unavailable")
_PAUSES_SECONDS = (0.1, 0.5, 2)


class Retrying(Wrapper):
    def __init__(self, model: Model, retries: int) -> None:
        self.info = model.info
        self._model = model
        self._retries = retries

    async def step(self, step: Step) -> AsyncGenerator[Delta | StepEnd]:
        for attempt in range(self._retries + 1):
            has_begun = False
            try:
                async with aclosing(self._model.step(step)) as items:
                    async for item in items:
                        has_begun = True
                        yield item
                return
            except OamError as error:
                if has_begun or error.code not in _PASSING or attempt == self._retries:
                    raise
            await asyncio.sleep(_PAUSES_SECONDS[min(attempt, len(_PAUSES_SECONDS) - 1)])
