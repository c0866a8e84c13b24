"""What the server remembers between requests: in memory only, and only so much."""

import threading
from collections.abc import Hashable


class Recent[T]:
    """Forgets the least recently used values once all take more than `max_bytes`."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._values: dict[Hashable, tuple[T, int]] = {}  # least recently used first
        self._bytes = 0
        self._lock = threading.Lock()  # large requests are decoded off the event loop

    def put(self, key: Hashable, value: T, size_bytes: int) -> None:
        with self._lock:
            self._bytes += size_bytes - self._values.pop(key, (None, 0))[1]
            self._values[key] = value, size_bytes
            while self._bytes > self._max_bytes:
                self._bytes -= self._values.pop(next(iter(self._values)))[1]

    def get(self, key: Hashable) -> T | None:
        with self._lock:
            if key not in self._values:
                return None
            self._values[key] = self._values.pop(key)
            return self._values[key][0]
