"""Takes messages one at a time, and sees to it that each request gets exactly one response."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import nullcontext

from msgspec import Struct

from oam import __version__
from oam.bridge.errors import RpcError, rpc_error
from oam.bridge.models import Models, Settings
from oam.bridge.npcs import Npcs
from oam.bridge.one_shots import OneShots
from oam.bridge.params import PARAMS
from oam.bridge.peer import Exchange, Outlet, Peer, current
from oam.bridge.sessions import Sessions
from oam.bridge.work import Method, Outcome, Work
from oam.bridge.worlds import Worlds
from oam.core.json import JSON, JSONObject, loads

logger = logging.getLogger("oam.bridge")

MAX_LINE_BYTES = 64 * 2**20
MAX_RUNNING = 4096
MAX_RUNNING_BYTES = 128 * 2**20
"""The lines of all requests that have not been answered, together."""
SHUTDOWN_SECONDS = 2
_LARGEST_ID = 2**53 - 1
_CANCELLED = RpcError("cancelled", "the request was cancelled")
_ALWAYS_TAKEN = ("/cancel", "/delete", "shutdown")

Deliver = Callable[[JSONObject], None]


class _Initialize(Struct, rename="camel"):
    client: JSONObject = {}
    protocol_version: str | float = "1.0"


class Request:
    """Without an id it is a notification, and its response goes nowhere."""

    def __init__(self, request_id: JSON, peer: Peer, deliver: Deliver, size_bytes: int) -> None:
        self.exchange = Exchange(peer, request_id)
        self.size_bytes = size_bytes
        self.task: asyncio.Task[None] | None = None
        self.when_cancelled = _CANCELLED
        self.is_answered = False
        self._id = request_id
        self._deliver = deliver

    def answer(self, outcome: JSONObject | RpcError) -> None:
        if not self.is_answered:
            self.is_answered = True
            self.exchange.finish()
            if self._id is not None:
                body = (
                    {"error": outcome.json}
                    if isinstance(outcome, RpcError)
                    else {"result": outcome}
                )
                self._deliver({"jsonrpc": "2.0", "id": self._id} | body)


class Bridge:
    """Bridges that are given the same `models` share one loaded model."""

    def __init__(self, outlet: Outlet, settings: Settings, models: Models | None = None) -> None:
        self.has_shut_down = asyncio.Event()
        self._peer = Peer(outlet)
        self._settings = settings
        self._models = models or Models(settings)
        self._running: dict[asyncio.Task[None], Request] = {}
        self._running_bytes = 0
        self._is_closing = False
        worlds = Worlds(self._peer)
        self._npcs = Npcs(self._models, worlds, settings)
        self._methods: dict[str, Method] = {
            "initialize": self._initialize,
            "ping": lambda _: {},
            "model/availability": lambda _: self._with_model(self._models.report),
            "shutdown": self._shutdown,
            **Sessions(self._models, settings).methods,
            **worlds.methods,
            **self._npcs.methods,
            **OneShots(self._models, self._npcs, settings).methods,
        }

    def receive(
        self, line: bytes, deliver: Deliver | None = None, defaults: JSONObject | None = None
    ) -> Request | None:
        """Checks and queues a message, without waiting.

        `deliver` takes its response in place of the outlet, and `defaults` fill in its members.
        """
        deliver = deliver or self._peer.outlet.send
        request_id = None
        try:
            if not (line.strip() or defaults or len(line) > MAX_LINE_BYTES):
                return None
            message = (defaults or {}) | _parsed(line)
            is_response = "method" not in message and ("result" in message or "error" in message)
            if is_response and message.get("jsonrpc") == "2.0" and not defaults:
                self._peer.on_response(message)
                return None
            request_id = _checked_id(message)
            if message.get("jsonrpc") != "2.0":
                raise RpcError("invalid_message", 'a message needs "jsonrpc": "2.0"')
            if not (isinstance(method := message.get("method"), str) and method):
                raise RpcError("invalid_message", "a request needs a method, as a string")
        except RpcError as error:
            deliver({"jsonrpc": "2.0", "id": request_id, "error": error.json})
            return None
        logger.debug("request %r: %r", request_id, method[:80])
        request = Request(request_id, self._peer, deliver, len(line))
        current.set(request.exchange)
        try:
            outcome = self._dispatch(method, message.get("params"), len(line))
        except Exception as error:
            request.answer(rpc_error(error))
        else:
            self._start(request, outcome) if isinstance(outcome, Work) else request.answer(outcome)
        return request

    async def finish(self) -> None:
        """The input has ended. Waits until every request has its response."""
        self._peer.on_input_end()
        while self._running and not self.has_shut_down.is_set():
            await asyncio.wait(self._running, return_when=asyncio.FIRST_COMPLETED)

    async def abandon(self) -> None:
        """The client is gone. Cancels all of its work."""
        await self._shutdown({}).run()

    def _dispatch(self, method: str, params: JSON, size_bytes: int) -> Outcome:
        if self._is_closing:
            raise RpcError("shut_down", "the bridge has been shut down")
        if method not in self._methods:
            raise RpcError(
                "method_not_found", f"there is no method {method!r}", method=method[:200]
            )
        is_full = self._running_bytes + size_bytes > MAX_RUNNING_BYTES
        if (is_full or len(self._running) >= MAX_RUNNING) and not method.endswith(_ALWAYS_TAKEN):
            raise RpcError("busy", f"{len(self._running)} requests are waiting; let some finish")
        return self._methods[method](PARAMS.convert({} if params is None else params, JSONObject))

    def _start(self, request: Request, work: Work) -> None:
        lane = work.lane

        async def run() -> None:
            try:
                async with lane.lock if lane else nullcontext():
                    request.answer(await work.run())
            except Exception as error:
                request.answer(rpc_error(error))
            finally:
                leave()

        def leave(_: object = None) -> None:
            """Also for a task that is cancelled before its first step."""
            request.answer(request.when_cancelled)
            if self._running.pop(task, None):
                self._running_bytes -= request.size_bytes
            if lane:
                lane.tasks.discard(task)

        request.task = task = asyncio.create_task(run())
        task.add_done_callback(leave)
        self._running[task] = request
        self._running_bytes += request.size_bytes
        if lane:
            lane.tasks.add(task)

    def _with_model(self, report: Callable[[], JSONObject]) -> Outcome:
        async def run() -> JSONObject:
            await self._models.check_again()
            return report()

        return report() if self._models.is_available else Work(run)

    def _initialize(self, params: JSONObject) -> Outcome:
        version = PARAMS.read(params, _Initialize).protocol_version
        if str(version).partition(".")[0] != "1":
            raise PARAMS.at("protocolVersion").error(f"this bridge speaks 1.0, not {version}")
        capabilities = {
            "methods": sorted(self._methods),
            "notifications": ["session/event", "tool/cancel", "npc/event", "world/changed"],
            "clientRequests": ["tool/call"],
            **dict.fromkeys(("streaming", "clientTools", "structuredOutput"), True),
            "models": self._models.kinds,
            "maxSessions": self._settings.max_sessions,
            "batch": False,
        }
        # Existing clients know the protocol by this name.
        server = {"name": "open-apple-models", "version": __version__}
        fixed = {"protocolVersion": "1.0", "server": server, "capabilities": capabilities}
        return self._with_model(lambda: fixed | {"model": self._models.report()})

    def _shutdown(self, params: JSONObject) -> Work:
        self._is_closing = True
        others = dict(self._running)
        for task in others:
            task.cancel()
        for character in self._npcs.all.items.values():
            character.npc.close()

        async def run() -> JSONObject:
            if others:
                await asyncio.wait(others, timeout=SHUTDOWN_SECONDS)
            for request in others.values():
                request.answer(_CANCELLED)
            self.has_shut_down.set()
            return {}

        return Work(run)


def _parsed(line: bytes) -> JSONObject:
    if len(line) > MAX_LINE_BYTES:
        raise RpcError("invalid_message", f"a line can be at most {MAX_LINE_BYTES >> 20} MiB")
    try:
        message = loads(line.decode("utf-8-sig"), last_key_wins=True)
    except ValueError as error:
        raise RpcError("parse_error", f"the line is not JSON in UTF-8: {error}") from None
    if not isinstance(message, dict):
        raise RpcError("invalid_message", "a message must be one JSON object; there are no batches")
    return message


def _checked_id(message: JSONObject) -> JSON:
    if "id" not in message or isinstance(message["id"], str):
        return message.get("id")
    number = message["id"]
    if type(number) not in (int, float) or abs(number) > _LARGEST_ID:
        raise RpcError("invalid_message", "an id must be a string, or a number of at most 53 bits")
    return int(number) if number % 1 == 0 else number
