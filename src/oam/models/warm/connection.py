"""A caller's connection to the warm process. It serves any number of requests, on any loop."""

import asyncio
import itertools
import socket
import threading
from collections.abc import AsyncGenerator, Callable
from contextlib import suppress
from typing import Any

from oam.core.notices import tell
from oam.models.model import ModelInfo
from oam.models.warm import launch
from oam.models.warm.messages import HEADER, Cancel, Notice, Open, decoded, encoded


class Connection:
    """Blocks until the model is loaded. `OSError` always means that the process is gone."""

    def __init__(self, request: Open) -> None:
        self._socket = launch.connect()
        self._input = self._socket.makefile("rb")
        self._sending = threading.Lock()
        self._numbers = itertools.count(1)
        self._waiting: dict[int, Callable[[object], None]] = {}
        self.is_lost = False
        try:
            self._send(0, request)
            while not _is_answer(answer := self._receive()[1]):
                pass
        except BaseException:
            self._release()
            raise
        self.info: ModelInfo = answer
        threading.Thread(target=self._deliver, name="oam-warm", daemon=True).start()

    async def answers(self, request: object) -> AsyncGenerator[Any]:
        """Has no end of its own. Closing it stops the request."""
        loop, number = asyncio.get_running_loop(), next(self._numbers)
        arrived: asyncio.Queue[object] = asyncio.Queue()

        def deliver(message: object) -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(arrived.put_nowait, message)

        self._waiting[number] = deliver
        try:
            if self.is_lost:
                raise ConnectionResetError
            self._send(number, request)
            while True:
                if _is_answer(message := await arrived.get()):
                    yield message
        finally:
            del self._waiting[number]
            with suppress(OSError):
                self._send(number, Cancel())

    def close(self) -> None:
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)  # the thread that reads does the rest

    def _send(self, number: int, message: object) -> None:
        data = encoded(number, message)
        with self._sending:
            self._socket.sendall(data)

    def _receive(self) -> tuple[int, Any]:
        number, size = HEADER.unpack(self._read(HEADER.size))
        return number, decoded(self._read(size))

    def _read(self, size: int) -> bytes:
        if len(data := self._input.read(size)) < size:
            raise ConnectionResetError
        return data

    def _deliver(self) -> None:
        try:
            with suppress(OSError):
                while True:
                    number, message = self._receive()
                    if deliver := self._waiting.get(number):
                        deliver(message)
        finally:
            self.is_lost = True
            self._release()
            for deliver in self._waiting.copy().values():
                deliver(ConnectionResetError())

    def _release(self) -> None:
        self._input.close()
        self._socket.close()


def _is_answer(message: object) -> bool:
    """Tells a notice, and raises an exception."""
    if isinstance(message, Exception):
        raise message
    if isinstance(message, Notice):
        tell(message.text)
    return not isinstance(message, Notice)
