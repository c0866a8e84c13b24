"""The event loop for work that outlives its caller's own loop, or has none."""

import asyncio
import functools
import threading

THREAD_NAME = "oam-loop"


@functools.cache
def background_loop() -> asyncio.AbstractEventLoop:
    """One for the process, so that an async tool meets the same loop on every call."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=THREAD_NAME, daemon=True).start()
    return loop
