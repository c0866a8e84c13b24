"""The bridge over WebSocket on loopback, one message a frame. Each connection is a bridge."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import msgspec
from starlette.types import Message, Receive, Scope, Send
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from oam.bridge.bridge import MAX_LINE_BYTES, Bridge
from oam.bridge.models import Models, Settings
from oam.bridge.pipes import Backlog
from oam.core.errors import OamError
from oam.core.json import JSONObject
from oam.server import settings as server
from oam.server.errors import ApiError
from oam.server.guards import Guards

MAX_CONNECTIONS = 16
FIRST_CONNECTION_SECONDS = 60
"""How long a listener for one game waits for it."""


class Listener:
    """With `once`, it takes a single connection and ends with it."""

    def __init__(self, settings: Settings, access: server.Settings, *, once: bool) -> None:
        self._settings = settings
        self._models = Models(settings)
        self._guards = Guards(self._check_room, access)
        self._once = once
        self._connections = 0
        self._has_begun = asyncio.Event()
        self._has_ended = asyncio.Event()

    async def serve(self, listener: socket.socket, on_ready: Callable[[str], None]) -> None:
        async with serve(
            self._play,
            sock=listener,
            process_request=self._refusal,
            max_size=MAX_LINE_BYTES,
            max_queue=1,
            open_timeout=server.DELIVERY_SECONDS,
            close_timeout=1,
            ping_interval=None,  # a game that is paused in a debugger answers nothing
            compression=None,
            server_header=None,
        ):
            on_ready("ws://{}:{}".format(*listener.getsockname()))
            try:
                async with asyncio.timeout(FIRST_CONNECTION_SECONDS if self._once else None):
                    await self._has_begun.wait()
            except TimeoutError:
                problem = f"no game connected within {FIRST_CONNECTION_SECONDS} seconds"
                raise OamError("io_error", problem) from None
            await self._has_ended.wait()

    async def _refusal(self, connection: ServerConnection, request: Request) -> Response | None:
        """Puts the handshake to the HTTP server's guards, which answer only to refuse."""
        headers = [
            (name.lower().encode(), value.encode("latin-1", "surrogateescape"))
            for name, value in request.headers.raw_items()
        ]
        scope = {"type": "http", "method": "GET", "path": "/bridge", "headers": headers}
        answer: Message = {}

        async def send(message: Message) -> None:
            answer.update(message)

        nothing: Receive = asyncio.Future
        await self._guards(scope | {"server": connection.local_address}, nothing, send)
        if not answer:
            return None
        response = connection.respond(answer["status"], answer["body"].decode())
        for name, value in answer["headers"]:
            response.headers.pop(name.decode(), None)
            response.headers[name.decode()] = value.decode()
        return response

    async def _check_room(self, scope: Scope, receive: Receive, send: Send) -> None:
        limit = 1 if self._once else MAX_CONNECTIONS
        if self._connections >= limit:
            error = ApiError(429, "rate_limited", f"the limit of connections is {limit}")
            await error.response(scope["path"])(scope, receive, send)

    async def _play(self, connection: ServerConnection) -> None:
        self._connections += 1
        self._has_begun.set()
        frames = _Frames(connection)
        bridge = Bridge(frames, self._settings, self._models)

        async def take_input() -> None:
            with suppress(ConnectionClosed):
                while True:
                    bridge.receive(await connection.recv(decode=False))
                    await asyncio.sleep(0)  # work that need not wait is done before the next frame
                    await frames.drain()

        async def finish() -> None:
            await bridge.has_shut_down.wait()
            await frames.drain(0)

        tasks = [*map(asyncio.create_task, (take_input(), frames.write(), finish()))]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await bridge.abandon()
            self._connections -= 1
            if self._once:
                await connection.close()
                self._has_ended.set()


class _Frames(Backlog):
    def __init__(self, connection: ServerConnection) -> None:
        super().__init__()
        self._send = partial(connection.send, text=True)
        self._frames: asyncio.Queue[bytes] = asyncio.Queue()

    def send(self, message: JSONObject) -> None:
        frame = msgspec.json.encode(message)
        self.note_queued(len(frame))
        self._frames.put_nowait(frame)

    async def write(self) -> None:
        """Until the connection closes."""
        with suppress(ConnectionClosed):
            while True:
                await self._send(frame := await self._frames.get())
                self.note_sent(len(frame))
