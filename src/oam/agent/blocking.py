"""Lets code without an event loop, or inside someone else's, wait for a turn."""

import asyncio
import sys
from collections.abc import AsyncGenerator, Coroutine, Iterator
from concurrent.futures import Future
from typing import Any

from oam.core.background import background_loop, is_on_loop
from oam.core.errors import OamError


class Stream[T]:
    """Events, for `for` or `async for`. Leaving the loop early cancels the turn.

    Under `async for`, Python does that only some time later; `async with` does it on the spot.
    """

    def __init__(self, events: AsyncGenerator[T]) -> None:
        self._events = events

    def __aiter__(self) -> AsyncGenerator[T]:
        return self._events

    async def __aenter__(self) -> Stream[T]:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._events.aclose()

    def __iter__(self) -> Iterator[T]:
        if is_on_loop("turns"):  # it would wait for itself, and every other agent with it
            raise OamError(
                "usage",
                "an async tool cannot make a blocking call such as respond_sync; use"
                " `await agent.respond(…)`, or make the tool a plain function",
            )
        loop = background_loop("turns")
        tasks: list[asyncio.Task[object] | None] = [None]

        async def advance() -> list[T]:
            tasks[0] = asyncio.current_task()
            async for event in self._events:
                return [event]
            return []

        async def close() -> None:
            if task := tasks[0]:
                task.cancel()
                await asyncio.wait([task])
            await self._events.aclose()

        try:
            while events := asyncio.run_coroutine_threadsafe(advance(), loop).result():
                yield events[0]
        finally:
            closed: Future[None] = asyncio.run_coroutine_threadsafe(close(), loop)
            if not sys.is_finalizing() and not is_on_loop("turns"):
                closed.result()  # after Ctrl-C too, no tool is left running


def wait_for[T](work: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine to its end, and block."""

    async def only() -> AsyncGenerator[T]:
        yield await work

    try:
        (result,) = Stream(only())
    finally:
        work.close()  # if it never began
    return result
