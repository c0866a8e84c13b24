"""Threads and event loops for work that outlives its caller's own loop, or has none."""

import asyncio
import functools
import os
import threading
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Literal

Purpose = Literal["turns", "mcp"]
_MAX_WORKERS = 128


@functools.cache
def background_loop(purpose: Purpose) -> asyncio.AbstractEventLoop:
    """One for each purpose, so that an async tool meets the same loop on every call."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=f"oam-{purpose}", daemon=True).start()
    return loop


def is_on_loop(purpose: Purpose) -> bool:
    return threading.current_thread().name == f"oam-{purpose}"


@functools.cache
def workers() -> Executor:
    """A loop's own pool is too small for a round of slow calls, and the engine needs it."""
    return ThreadPoolExecutor(_MAX_WORKERS, "oam-tool")


# No thread survives a fork, so the child starts its own.
os.register_at_fork(after_in_child=background_loop.cache_clear)
os.register_at_fork(after_in_child=workers.cache_clear)
