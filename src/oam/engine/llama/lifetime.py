"""Keeps native memory from being freed under a thread that still reads it.

Cancelling a turn does not stop the worker thread that is tokenizing its prompt.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from oam.core.errors import OamError


class Lifetime:
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._readers = 0
        self._has_ended = False

    @contextmanager
    def reading(self) -> Iterator[None]:
        with self._changed:
            if self._has_ended:
                raise OamError("model_unavailable", "the model has been closed")
            self._readers += 1
        try:
            yield
        finally:
            with self._changed:
                self._readers -= 1
                self._changed.notify_all()

    def end(self) -> None:
        """Refuses new readers, and waits for the others."""
        with self._changed:
            self._has_ended = True
            self._changed.wait_for(lambda: self._readers == 0)
