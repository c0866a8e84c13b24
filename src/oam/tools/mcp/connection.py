"""One server, from its start to its end. All of this runs on a background loop."""

import asyncio
import logging
import os
from contextlib import nullcontext

import mcp
from mcp import types
from mcp.shared.exceptions import ConnectionClosedError, MCPError, SessionNotFoundError

from oam import __version__
from oam.core.calls import ToolOutput
from oam.core.errors import ToolLost
from oam.core.json import JSONObject
from oam.tools.mcp.listing import listed_tools, mended
from oam.tools.mcp.results import output_of
from oam.tools.mcp.servers import Local, Server
from oam.tools.mcp.transports import Http, Pipes

logging.getLogger("mcp").addHandler(logging.NullHandler())  # or its tracebacks reach stderr
_CLOSING_SECONDS = 5
_OF_A_NEWER_SERVER = (types.UNSUPPORTED_PROTOCOL_VERSION, types.METHOD_NOT_FOUND)
"""Answers to `initialize`, which the protocol of 2026-07-28 no longer has."""


class Connection:
    def __init__(self, server: Server, headers: dict[str, str], timeout_seconds: float) -> None:
        self.server = server
        self.is_lost = False
        self._headers = headers
        self._timeout_seconds = timeout_seconds
        self._one_at_a_time = asyncio.Lock() if isinstance(server, Local) else nullcontext()
        self._reopening = asyncio.Lock()
        self._holder: asyncio.Task[None] | None = None
        self._process_id = os.getpid()

    @property
    def is_inherited(self) -> bool:
        """Through a fork. Only the parent can talk to the server, or may stop it."""
        return os.getpid() != self._process_id

    async def open(self) -> list[types.Tool]:
        try:
            async with asyncio.timeout(self._timeout_seconds):
                try:
                    await self._connect("legacy")
                except MCPError as error:
                    if error.code not in _OF_A_NEWER_SERVER:
                        raise
                    await self._connect("auto")
            return await listed_tools(self._ready.result(), self._timeout_seconds)
        except Exception as error:
            await self.close()
            raise self._lost("did not start", error) from None

    async def call(self, name: str, arguments: JSONObject) -> ToolOutput:
        async with self._one_at_a_time:
            try:
                async with asyncio.timeout(self._timeout_seconds):
                    return output_of(await self._exchange(name, arguments))
            except (TimeoutError, ConnectionClosedError) as error:
                if isinstance(self.server, Local):
                    self.is_lost = True
                    await self.close()
                raise self._lost(f"failed on {name}", error) from None
            except MCPError as error:
                return ToolOutput.error(error.message)

    async def close(self) -> None:
        if holder := self._holder:
            self._leave.set()
            if not self._ready.done() or self._ready.cancelled():
                holder.cancel()
            await asyncio.wait([holder], timeout=_CLOSING_SECONDS)

    async def _exchange(self, name: str, arguments: JSONObject) -> types.CallToolResult:
        client = await asyncio.shield(self._ready)
        try:
            return await client.call_tool(name, arguments)
        except SessionNotFoundError:  # a remote server has restarted, and did not run the call
            async with self._reopening:
                if self._ready.result() is client:
                    await self._connect("legacy")
            return await self._ready.result().call_tool(name, arguments)

    async def _connect(self, mode: str) -> None:
        await self.close()
        server = self.server
        self._link = Pipes(server) if isinstance(server, Local) else Http(server.url, self._headers)
        self._ready: asyncio.Future[mcp.Client] = asyncio.get_running_loop().create_future()
        self._leave = asyncio.Event()
        self._holder = asyncio.create_task(self._hold(mode, self._ready, self._leave))
        await asyncio.shield(self._ready)

    async def _hold(
        self, mode: str, ready: asyncio.Future[mcp.Client], leave: asyncio.Event
    ) -> None:
        """The SDK's client must be entered and left by one task."""
        try:
            async with mcp.Client(
                self._link.streams(),
                mode=mode,
                client_info=types.Implementation(name="oam", version=__version__),
                validate_tool_results=False,
                cache=None,
                middleware=[mended],
            ) as client:
                ready.set_result(client)
                await leave.wait()
        except Exception as error:
            while isinstance(error, ExceptionGroup):
                error = error.exceptions[0]
            if not ready.done():
                ready.set_exception(error)

    def _lost(self, what: str, error: Exception) -> ToolLost:
        if isinstance(error, TimeoutError):
            cause = f"no answer within {self._timeout_seconds:g} seconds; see --mcp-timeout"
        elif isinstance(error, ConnectionClosedError) and isinstance(self.server, Local):
            cause = "it has ended"
        else:
            cause = str(error.__cause__ or error).partition("\n")[0] or type(error).__name__
        said = self._link.last_words.decode(errors="replace").strip().rpartition("\n")[2]
        message = f"the MCP server {self.server.name} {what}: {cause}"
        return ToolLost("tool_failed", message + (f" ({said})" if said else ""))
