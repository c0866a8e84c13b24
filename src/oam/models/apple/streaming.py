"""Reads a stream on a thread of its own, since the SDK blocks the event loop that reads it."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Callable
from contextlib import aclosing, suppress
from typing import Any

from oam.models.apple import repairs


async def snapshots(session: Any, prompt: list[Any], options: Any) -> AsyncGenerator[str]:
    """The whole text so far, again and again. Closing waits until the SDK has let go."""
    loop = asyncio.get_running_loop()
    items: asyncio.Queue[str | Exception | None] = asyncio.Queue()
    is_left = threading.Event()
    enders: list[Callable[[], None]] = []

    def report(item: str | Exception | None) -> None:
        with suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(items.put_nowait, item)

    def started(end: Callable[[], None]) -> None:
        enders.append(end)
        if is_left.is_set():
            end()

    async def read() -> None:
        async with aclosing(session.stream_response(prompt, options)) as stream:
            async for snapshot in stream:
                report(snapshot)
                if is_left.is_set():
                    return

    def run() -> None:
        repairs.stream_watcher.started = started
        try:
            asyncio.run(read())
        except Exception as error:
            report(error)
        report(None)

    threading.Thread(target=run, name="oam-apple-stream", daemon=True).start()
    item: str | Exception | None = ""
    try:
        while isinstance(item := await items.get(), str):
            yield item
        if item:
            raise item
    finally:
        is_left.set()
        for end in enders:
            end()
        while item is not None:
            item = await items.get()
