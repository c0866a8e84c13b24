"""The tools of several MCP servers, for as long as those run."""

import asyncio
import atexit
import os
import re
from collections.abc import Collection, Coroutine, Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Self, TypeVar

from oam.core.background import background_loop
from oam.core.calls import ToolCall, ToolOutput
from oam.core.errors import OamError
from oam.core.json import JSONObject, Place
from oam.tools.mcp.servers import Remote, Server, checked_headers, named_servers
from oam.tools.tool import Tool, usable_name

if TYPE_CHECKING:
    from oam.tools.mcp.connection import Connection

T = TypeVar("T")
TIMEOUT_SECONDS = 30


class McpTools:
    """Starts the servers, and is their tools. Blocks until all are ready; `close` stops them.

    A server is a command line, a script, a URL or an `mcpServers` file. `token` goes to the URLs.
    A tool whose name is in `taken`, or belongs to an earlier server, is left out with a warning.
    """

    def __init__(
        self,
        *servers: str | os.PathLike[str] | Server,
        token: str | None = None,
        timeout_seconds: float | None = None,
        taken: Collection[str] = (),
    ) -> None:
        self.servers = tuple(
            server
            for given in servers
            for server in (
                [given] if isinstance(given, Server) else named_servers(os.fspath(given))
            )
        )
        self.summary: list[str] = []
        """A line for each server, with its tools' names."""
        self._tools: list[Tool] = []
        self.warnings = [
            f"tool arguments go to the remote MCP server {server.name}"
            for server in self.servers
            if isinstance(server, Remote)
        ]
        self._connections: list[Connection] = []
        if self.servers:
            try:
                owners = dict.fromkeys(taken, "your own tools")
                self._open(token, timeout_seconds or TIMEOUT_SECONDS, owners)
            except BaseException:
                self.close()
                raise

    def __iter__(self) -> Iterator[Tool]:
        return iter(self._tools)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        atexit.unregister(self.close)
        connections, self._connections = self._connections, []
        for connection in connections:
            connection.is_lost = True
        for closing in [_submit(connection.close()) for connection in connections]:
            closing.result()

    def _open(self, token: str | None, timeout_seconds: float, owners: dict[str, str]) -> None:
        headers = [checked_headers(s, token) if isinstance(s, Remote) else {} for s in self.servers]
        from oam.tools.mcp.connection import Connection  # the SDK is slow to import

        for server, its_headers in zip(self.servers, headers, strict=True):
            self._connections.append(Connection(server, its_headers, timeout_seconds))
        atexit.register(self.close)
        openings = [(connection, _submit(connection.open())) for connection in self._connections]
        for connection, opening in openings:
            name, tools = connection.server.name, []
            for listed in opening.result():
                tool = _McpTool(connection, listed.name, listed.description, listed.input_schema)
                if tool.name in owners:
                    self.warnings.append(
                        f"the tool {tool.name} of {name} is hidden by that of {owners[tool.name]}"
                    )
                else:
                    owners[tool.name] = name
                    tools.append(tool)
            self._tools += tools
            self.summary.append(f"{name} - {', '.join(tool.name for tool in tools) or 'no tools'}")


class _McpTool(Tool):
    output_may_be_cut = True

    def __init__(
        self, connection: "Connection", name: str, description: str | None, schema: JSONObject
    ) -> None:
        async def run(call: ToolCall) -> ToolOutput:
            return await asyncio.wrap_future(_submit(connection.call(name, call.arguments)))

        self._connection = connection
        own = usable_name(re.sub(r"[^A-Za-z0-9_.-]", "_", name) or "_"), description or ""
        place = Place(connection.server.name)
        try:
            super().__init__(*own, schema, run, place=place)
        except OamError as error:  # the server checks the arguments too
            warnings = [f"it takes any arguments, as its schema cannot be used: {error}"]
            described = f"{own[1]} Arguments: {', '.join(schema.get('properties') or ())}"
            anything = {"additionalProperties": True}
            super().__init__(own[0], described, anything, run, place=place, warnings=warnings)

    @property
    def is_withdrawn(self) -> bool:
        return self._connection.is_lost


def _submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(work, background_loop())
