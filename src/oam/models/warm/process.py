"""The warm process. `launch.py` starts it with a listening socket, its path and its inode."""

import asyncio
import os
import socket
import sys
import time
import traceback
from collections.abc import Awaitable, Callable
from contextlib import ExitStack, aclosing, suppress
from contextvars import ContextVar
from pathlib import Path

from oam.core.errors import OamError
from oam.core.notices import redirected
from oam.models.model import Model
from oam.models.pool import ModelFile, pool
from oam.models.warm.messages import (
    HEADER,
    Cancel,
    Count,
    Notice,
    Open,
    Persist,
    Run,
    decoded,
    encoded,
)

_LOOK_SECONDS = 0.5
_FIRST_CALLER_SECONDS = 10

Reply = Callable[[object], None]
_reply: ContextVar[Reply] = ContextVar("reply")
"""To the request that the present task or thread works on."""


class _Caller:
    """One connection. When it ends, however that is, its requests stop."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer
        self._loop = asyncio.get_running_loop()
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._held = ExitStack()
        self._model: Model
        self.idle_seconds: int | None = None

    async def serve(self) -> None:
        try:
            with suppress(asyncio.IncompleteReadError, ConnectionError):
                number, request = await self._receive()
                await self._answer(number, self._open(request))
                while True:
                    self._take(*await self._receive())
        finally:
            for task in self._tasks.values():
                task.cancel()
            await asyncio.gather(*self._tasks.values(), return_exceptions=True)
            self._writer.close()
            await asyncio.to_thread(self._held.close)

    async def _receive(self) -> tuple[int, object]:
        number, size = HEADER.unpack(await self._reader.readexactly(HEADER.size))
        return number, decoded(await self._reader.readexactly(size))

    def _take(self, number: int, request: object) -> None:
        if not isinstance(request, Cancel):
            self._tasks[number] = task = asyncio.create_task(
                self._answer(number, self._do(request))
            )
            task.add_done_callback(lambda _: self._tasks.pop(number))
        elif number in self._tasks:
            # Not at once: a task that is cancelled before its start would never await its work.
            self._loop.call_soon(self._tasks[number].cancel)

    async def _answer(self, number: int, work: Awaitable[None]) -> None:
        def reply(message: object) -> None:
            self._loop.call_soon_threadsafe(self._write, encoded(number, message))

        _reply.set(reply)
        try:
            await work
        except OamError as error:
            reply(OamError(error.code, error.message))
        except Exception as error:
            traceback.print_tb(error.__traceback__)  # its message may quote a prompt
            reply(OamError("generation_failed", f"the warm process failed: {error!r}"))

    def _write(self, data: bytes) -> None:
        if not self._writer.is_closing():
            self._writer.write(data)

    async def _open(self, request: object) -> None:
        """As a command would by itself, it never waits for another's model to make room."""
        assert isinstance(request, Open)
        self.idle_seconds, file = request.idle_seconds, ModelFile(request.name, request.path)
        lease = await asyncio.to_thread(
            pool.open, file, request.context_size, keep_alive_seconds=request.idle_seconds
        )
        self._model = self._held.enter_context(lease).local.for_one_caller()
        _reply.get()(self._model.info)

    async def _do(self, request: object) -> None:
        reply = _reply.get()
        match request:
            case Run(step):
                async with aclosing(self._model.step(step)) as items:
                    async for item in items:
                        reply(item)
            case Count(step):
                reply(await self._model.count_tokens(step))
            case Persist(conversation):
                await self._model.persist(conversation=conversation)
                reply(None)


async def serve(listener: socket.socket, path: Path, inode: int) -> None:
    """Until it has had no caller for as long as the last one asked, or has been dismissed."""
    callers: set[_Caller] = set()
    leaves_at = time.monotonic() + _FIRST_CALLER_SECONDS

    async def welcome(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        nonlocal leaves_at
        callers.add(caller := _Caller(reader, writer))
        try:
            await caller.serve()
        finally:
            callers.remove(caller)
            if caller.idle_seconds is not None:
                leaves_at = time.monotonic() + caller.idle_seconds

    def is_wanted() -> bool:
        with suppress(OSError):
            return path.stat().st_ino == inode and time.monotonic() < leaves_at
        return False

    # The socket's file stays behind: by then it may be a successor's.
    server = await asyncio.start_server(welcome, sock=listener, backlog=socket.SOMAXCONN)
    while True:
        await asyncio.sleep(_LOOK_SECONDS)
        if not (callers or is_wanted()):
            break
    server.close()


if __name__ == "__main__":
    descriptor, path, inode = sys.argv[1:]
    os.chdir("/")  # so that the first caller's disk can be unmounted
    with redirected(lambda text: _reply.get()(Notice(text))):
        asyncio.run(serve(socket.socket(fileno=int(descriptor)), Path(path), int(inode)))
