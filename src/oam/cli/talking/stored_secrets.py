"""Takes the secrets out of MCP servers that version 0.1.0 stored with their `${…}` expanded.

Which values were references is not on record. So a server from a config is stored anew from that
config, if that is still in the folder where the server ran, and is forgotten otherwise.
"""

import os
from contextlib import suppress
from pathlib import Path

from oam.core.errors import OamError
from oam.core.notices import redirected
from oam.tools.mcp.config import Configured, configured_servers
from oam.tools.mcp.servers import Local, Remote, Server
from oam.tools.mcp.toolset import Source

_LARGEST_CONFIG_BYTES = 2**20


def without_secrets(server: Server) -> Source | None:
    if isinstance(server, Remote):
        return server if server.headers is None else None
    program = Path(server.name.partition(" ")[0]).name
    was_a_command = not server.env and any(Path(word).name == program for word in server.argv[:2])
    for candidate in _configured_in(Path(server.cwd)):
        if _expands_to(candidate, server):
            return candidate
    return server if was_a_command else None


def _configured_in(folder: Path) -> list[Configured]:
    servers = []
    for path in sorted(folder.glob("*.json")):
        with suppress(OSError, OamError), redirected(lambda _: None):
            if path.is_file() and path.stat().st_size <= _LARGEST_CONFIG_BYTES:
                servers += configured_servers(str(path))
    return servers


def _expands_to(candidate: Configured, server: Local) -> bool:
    entry = candidate.entry
    written = [os.path.expanduser(entry.command), *entry.args, *entry.env.values()]  # noqa: PTH111
    stored = [*server.argv, *server.env.values()]
    if (candidate.name, [*entry.env], len(written)) != (server.name, [*server.env], len(stored)):
        return False
    pairs = zip(map(str, written), stored, strict=True)
    return all("${" in before or before == after for before, after in pairs)
