"""What a request puts around its model."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

from msgspec.structs import replace

from oam.core.transcript import request_text
from oam.families.step import Raw, Step
from oam.models.model import Delta, Model, StepEnd, Wrapper


class Untemplated(Wrapper):
    """Has the model read a step's prompt as a raw one."""

    def __init__(self, model: Model, suffix: str) -> None:
        self.info = model.info
        self._model = model
        self._suffix = suffix

    def step(self, step: Step) -> AsyncGenerator[Delta | StepEnd]:
        return self._model.step(self._raw(step))

    async def count_tokens(self, step: Step) -> int:
        return await self._model.count_tokens(self._raw(step))

    async def fits(self, step: Step, limit_tokens: int) -> bool:
        return await self._model.fits(self._raw(step), limit_tokens)

    def _raw(self, step: Step) -> Step:
        return replace(step, raw=Raw(request_text(step.entries), self._suffix))


class Timed(Wrapper):
    """Adds up how long the steps took before their first token, and from then on."""

    def __init__(self, model: Model) -> None:
        self.info = model.info
        self._model = model
        self.prefill_seconds = self.decode_seconds = 0.0

    async def step(self, step: Step) -> AsyncGenerator[Delta | StepEnd]:
        began, first_token_at = time.perf_counter(), None
        try:
            async with aclosing(self._model.step(step)) as items:
                async for item in items:
                    if first_token_at is None and item.usage.output_tokens:
                        first_token_at = time.perf_counter()
                    yield item
        finally:
            ended = time.perf_counter()
            self.prefill_seconds += (first_token_at or ended) - began
            self.decode_seconds += ended - (first_token_at or ended)
