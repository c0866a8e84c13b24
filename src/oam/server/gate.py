"""Lets a few completions run at once, and queues the next ones in arrival order."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager

from oam.server.errors import ApiError
from oam.server.settings import MAX_QUEUED


class Gate:
    def __init__(self, slots: int) -> None:
        self.active = 0
        self.slots = slots
        self._semaphore = asyncio.Semaphore(slots)
        self._waiting: set[Callable[[], None]] = set()

    @property
    def queued(self) -> int:
        return len(self._waiting)

    def note_progress(self) -> None:
        """While the running requests get on, those behind them are not stalled either."""
        for on_progress in self._waiting:
            on_progress()

    @contextmanager
    def waiting(self, on_progress: Callable[[], None]) -> Iterator[None]:
        """A place in the queue, for a request that waits for its model or for a slot."""
        if self.active + self.queued >= self.slots + MAX_QUEUED:
            raise ApiError(429, "rate_limited", f"{MAX_QUEUED} requests are already waiting")
        self._waiting.add(on_progress)
        try:
            yield
        finally:
            self._waiting.remove(on_progress)

    @asynccontextmanager
    async def slot(self, on_progress: Callable[[], None]) -> AsyncIterator[None]:
        with self.waiting(on_progress):
            await self._semaphore.acquire()
        self.active += 1
        try:
            yield
        finally:
            self.active -= 1
            self._semaphore.release()
