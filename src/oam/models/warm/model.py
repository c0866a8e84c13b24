"""A local model whose steps run in the warm process."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from typing import Any

from msgspec.structs import replace

from oam.core.errors import OamError
from oam.families.step import Step
from oam.models.model import Delta, StepEnd
from oam.models.warm import launch
from oam.models.warm.connection import Connection
from oam.models.warm.messages import Count, Open, Persist, Run


class WarmModel:
    """Raises `OSError` if no process can be had. One that dies later is started again."""

    def __init__(self, request: Open) -> None:
        self._request = request
        self._connection = self._connect()
        self._reconnecting = asyncio.Lock()
        self._is_closed = False
        self.info = replace(self._connection.info, name=request.name)

    async def step(self, step: Step) -> AsyncGenerator[Delta | StepEnd]:
        async with aclosing(self._answers(Run(step))) as items:
            async for item in items:
                yield item
                if isinstance(item, StepEnd):
                    break

    async def count_tokens(self, step: Step) -> int:
        return int(await self._answer(Count(step)))

    async def fits(self, step: Step, limit_tokens: int) -> bool:
        return await self.count_tokens(step) <= limit_tokens

    async def persist(self, *, conversation: bool) -> None:
        """A process that has died has taken the state with it, and a new one would have none."""
        with suppress(ConnectionError):
            async with aclosing(self._connection.answers(Persist(conversation))) as answers:
                await anext(answers)

    def close(self) -> None:
        self._is_closed = True
        self._connection.close()

    def _connect(self) -> Connection:
        with suppress(ConnectionError):  # it was just leaving
            return Connection(self._request)
        try:
            return Connection(self._request)
        except ConnectionError:
            raise OSError(f"it has ended; see {launch.log_path()}") from None

    async def _answer(self, request: object) -> Any:
        async with aclosing(self._answers(request)) as answers:
            return await anext(answers)

    async def _answers(self, request: object) -> AsyncGenerator[Any]:
        if self._is_closed:
            raise OamError("model_unavailable", "the model has been closed")
        try:
            async with self._reconnecting:
                if self._connection.is_lost:
                    self._connection = await asyncio.to_thread(self._connect)
            async with aclosing(self._connection.answers(request)) as answers:
                async for answer in answers:
                    yield answer
        except OSError:
            raise OamError(
                "model_unavailable",
                f"the warm process has ended; try again, or see {launch.log_path()}",
            ) from None
