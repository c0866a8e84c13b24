"""Standard input and output on threads of their own, with a bound on what waits in each."""

import asyncio
import os
import queue
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import BinaryIO

import msgspec

from oam.core.json import JSONObject

MAX_UNSENT_BYTES = 16 * 2**20
_READ_AHEAD = 4


def private_stdout() -> int:
    """From now on whatever prints, llama.cpp included, prints to stderr."""
    descriptor = os.dup(1)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    return descriptor


class Reader[T]:
    """`items` reads standard input, and blocks."""

    def __init__(self, items: Callable[[BinaryIO], Iterator[T]]) -> None:
        self._loop = asyncio.get_running_loop()
        self._items: asyncio.Queue[T | None] = asyncio.Queue()
        self._room = threading.Semaphore(_READ_AHEAD)
        threading.Thread(target=self._read, args=[items], name="oam-stdin", daemon=True).start()

    async def next(self) -> T | None:
        """None at the end."""
        item = await self._items.get()
        self._room.release()
        return item

    def _read(self, items: Callable[[BinaryIO], Iterator[T]]) -> None:
        with suppress(RuntimeError):  # the loop has closed
            with suppress(OSError), open(0, "rb", closefd=False) as stream:
                for item in items(stream):
                    self._loop.call_soon_threadsafe(self._items.put_nowait, item)
                    self._room.acquire()
            self._loop.call_soon_threadsafe(self._items.put_nowait, None)


class Backlog:
    """Counts the output that waits for a client, so that whoever makes more can wait too."""

    def __init__(self) -> None:
        self._unsent_bytes = 0
        self._progress = asyncio.Event()

    def note_queued(self, size_bytes: int) -> None:
        self._unsent_bytes += size_bytes

    def note_sent(self, size_bytes: int) -> None:
        self._unsent_bytes -= size_bytes
        self._progress.set()

    async def drain(self, down_to_bytes: int = MAX_UNSENT_BYTES) -> None:
        while self._unsent_bytes > down_to_bytes:
            self._progress.clear()
            await self._progress.wait()


class Writer(Backlog):
    """One message a line. `prefix` goes before each, unless `send` is given another."""

    def __init__(self, descriptor: int, prefix: bytes = b"") -> None:
        super().__init__()
        self.is_broken = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        self._descriptor = descriptor
        self._prefix = prefix
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._write, name="oam-stdout", daemon=True).start()

    def send(self, message: JSONObject, prefix: bytes | None = None) -> None:
        line = (prefix or self._prefix) + msgspec.json.encode(message) + b"\n"
        self.note_queued(len(line))
        self._lines.put(line)

    def _write(self) -> None:
        with suppress(RuntimeError), open(self._descriptor, "wb") as stream:  # noqa: PTH123
            while True:
                lines = [self._lines.get()]
                lines += [self._lines.get() for _ in range(self._lines.qsize())]
                try:
                    stream.writelines(lines)
                    stream.flush()
                except OSError:
                    self._loop.call_soon_threadsafe(self.is_broken.set)
                self._loop.call_soon_threadsafe(self.note_sent, sum(map(len, lines)))
