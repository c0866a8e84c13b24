"""The tools of several MCP servers, for as long as those run."""

import asyncio
import atexit
import functools
import os
import re
from collections.abc import Collection, Coroutine, Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any, Self

from oam.core.background import background_loop
from oam.core.calls import ToolCall, ToolOutput
from oam.core.config import config
from oam.core.errors import OamError, ToolLost
from oam.core.json import Place
from oam.tools.approval import ToolRules, check_patterns
from oam.tools.mcp.config import Configured, configured_servers, users_servers
from oam.tools.mcp.config_files import is_config
from oam.tools.mcp.servers import Remote, Server, checked_headers, named_server
from oam.tools.mcp.variables import AskInput
from oam.tools.tool import Risk, Tool, usable_name

if TYPE_CHECKING:
    from mcp import types

    from oam.tools.mcp.connection import Connection

Source = Server | Configured
TIMEOUT_SECONDS = 30
NO_SERVERS = "none"


class McpTools:
    """Starts the servers, and is their tools. Blocks until all are ready; `close` stops them.

    A server is a command line, a script, a URL, an `mcpServers` file, or a name in oam's config
    file. `token` goes to the URLs.
    `allow` and `hide` are patterns of tools that need no approval, and of tools to leave out.
    A tool whose name is in `taken`, or belongs to an earlier server, is left out with a warning.
    `ask_input` supplies a config's `${input:…}` values that the environment lacks.
    """

    def __init__(
        self,
        *servers: str | os.PathLike[str] | Source,
        token: str | None = None,
        timeout_seconds: float | None = None,
        allow: Collection[str] = (),
        hide: Collection[str] = (),
        taken: Collection[str] = (),
        ask_input: AskInput | None = None,
    ) -> None:
        self.sources = tuple(source for given in servers for source in _sources(given))
        """The servers, with their references to secrets unexpanded."""
        ask_once = functools.cache(ask_input) if ask_input else None
        self._servers = [
            source.resolved(ask_once) if isinstance(source, Configured) else source
            for source in self.sources
        ]
        self.summary: list[str] = []
        """A line for each server, with its tools' names."""
        self._tools: list[Tool] = []
        self.warnings = [
            f"tool arguments go to the remote MCP server {server.name}"
            for server in self._servers
            if isinstance(server, Remote)
        ]
        self._connections: list[Connection] = []
        self._rules = ToolRules(_patterns(allow), _patterns(hide))
        if self.sources:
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
        for closing in [_submit(c.close()) for c in connections if not c.is_inherited]:
            closing.result()

    def _open(self, token: str | None, timeout_seconds: float, owners: dict[str, str]) -> None:
        servers = self._servers
        headers = [checked_headers(s, token) if isinstance(s, Remote) else {} for s in servers]
        from oam.tools.mcp.connection import Connection  # the SDK is slow to import

        for server, its_headers in zip(servers, headers, strict=True):
            self._connections.append(Connection(server, its_headers, timeout_seconds))
        atexit.register(self.close)
        openings = [(connection, _submit(connection.open())) for connection in self._connections]
        for source, (connection, opening) in zip(self.sources, openings, strict=True):
            rules = source.entry.rules if isinstance(source, Configured) else ToolRules()
            name, tools = source.name, []
            all_tools = [_McpTool(connection, listed) for listed in opening.result()]
            check_patterns(f"the disabled tools of {name}", rules.hidden, all_tools)
            for tool in self._rules.applied(rules.applied(all_tools)):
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

    def __init__(self, connection: Connection, listed: types.Tool) -> None:
        server, schema = connection.server.name, listed.input_schema

        async def run(call: ToolCall) -> ToolOutput:
            if connection.is_inherited:
                raise ToolLost(
                    "tool_failed",
                    f"the MCP server {server} belongs to the process that this one was forked"
                    " from; make the McpTools in the child",
                )
            return await asyncio.wrap_future(_submit(connection.call(listed.name, call.arguments)))

        self._connection = connection
        name = usable_name(re.sub(r"[^A-Za-z0-9_.-]", "_", listed.name) or "_")
        description, place = listed.description or "", Place(server).leniently()
        try:
            super().__init__(name, description, schema, run, place=place)
        except OamError as error:  # the server checks the arguments too
            warnings = [f"it takes any arguments, as its schema cannot be used: {error}"]
            described = f"{description} Arguments: {', '.join(schema['properties'])}"
            anything = {"additionalProperties": True}
            super().__init__(name, described, anything, run, place=place, warnings=warnings)
        self.own_name = listed.name
        self.risk = _risk(listed.annotations)

    @property
    def is_withdrawn(self) -> bool:
        return self._connection.is_lost


def _risk(hints: types.ToolAnnotations | None) -> Risk:
    if hints and hints.read_only_hint:
        return "none"
    return "destructive" if hints and hints.destructive_hint else "unknown"


def _patterns(given: Collection[str]) -> tuple[str, ...]:
    """Taken letter by letter, the pattern `read*` would match every tool."""
    return (given,) if isinstance(given, str) else tuple(given)


def _sources(given: str | os.PathLike[str] | Source) -> list[Source]:
    if isinstance(given, Source):
        return [given]
    text = os.fspath(given)
    if text == NO_SERVERS:
        return []
    if text in config().mcp_servers:
        return [server for server in users_servers() if server.name == text]
    return [*configured_servers(text)] if is_config(text) else [named_server(text)]


def _submit[T](work: Coroutine[Any, Any, T]) -> Future[T]:
    return asyncio.run_coroutine_threadsafe(work, background_loop("mcp"))
