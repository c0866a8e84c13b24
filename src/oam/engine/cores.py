"""One set of cores for all loaded models: their passes take turns."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

_cores, _next_in_line = threading.Lock(), threading.Lock()
_this_thread = threading.local()


@contextmanager
def on_the_cores() -> Iterator[None]:
    """Also a decorator. Whoever waits goes before the holder's next turn."""
    if getattr(_this_thread, "has_cores", False):
        yield
        return
    with _next_in_line:
        _cores.acquire()
    try:
        _this_thread.has_cores = True
        yield
    finally:
        _this_thread.has_cores = False
        _cores.release()
