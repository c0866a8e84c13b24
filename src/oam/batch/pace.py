"""How many rows run at once: enough to keep the model full, and no more than it takes."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

from oam.core.errors import ErrorCode, OamError
from oam.families.step import Step
from oam.models.model import Delta, Model, StepEnd, Wrapper

_AT_FIRST = 16
_SLOW_SECONDS = 20
"""A step that waits this long for its first token stands in a queue that is long enough."""
_FIRST_PAUSE_SECONDS = 0.25
_LONGEST_PAUSE_SECONDS = 120
_RETRIES: dict[ErrorCode, int] = {"rate_limited": 9, "busy": 9, "model_unavailable": 2}


class Paced(Wrapper):
    """Learns `rows_at_once` from the steps that pass, since a server does not tell its capacity.

    A step that the model turns away waits and is tried again, so no tool of its turn runs twice.
    """

    def __init__(self, model: Model, parallel: int | None) -> None:
        self.info = model.info
        self._model = model
        # A local model's passes are shared, and nobody waits for one row, so it can take more.
        usual = model.info.parallel_steps * (2 if model.info.controls_decoding else 1)
        self._most = parallel or usual
        self._least = parallel or min(_AT_FIRST, self._most)
        self._limit = float(self._least)
        self._was_refused = False
        self._signs_of_life = 0

    @property
    def rows_at_once(self) -> int:
        return int(self._limit)

    async def step(self, step: Step) -> AsyncGenerator[Delta | StepEnd]:
        failures = 0
        while True:
            started, has_begun, signs = time.monotonic(), False, self._signs_of_life
            try:
                async with aclosing(self._model.step(step)) as items:
                    async for item in items:
                        if not has_begun:
                            self._adjust(waited_seconds=time.monotonic() - started)
                        has_begun = True
                        self._signs_of_life += 1
                        yield item
                return
            except OamError as error:
                pause = max(error.retry_after_seconds or 0, _FIRST_PAUSE_SECONDS * 2**failures)
                is_spent = failures >= _RETRIES.get(error.code, 0)
                if has_begun or is_spent or pause > _LONGEST_PAUSE_SECONDS:
                    raise
                is_full = error.code != "model_unavailable"
            if is_full:
                self._limit, self._was_refused = max(1, self._limit - 1), True
            await asyncio.sleep(pause)
            is_serving_others = is_full and self._signs_of_life > signs
            failures = 1 if is_serving_others else failures + 1

    def _adjust(self, waited_seconds: float) -> None:
        """Doubles with each round of rows; once the model has been full, it adds only one."""
        if waited_seconds < _SLOW_SECONDS:
            growth = 1 / self._limit if self._was_refused else 1
            self._limit = min(self._most, self._limit + growth)
        elif self._limit >= self._least + 1:
            self._limit -= 1
