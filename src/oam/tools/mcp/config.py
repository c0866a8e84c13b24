"""The servers of an MCP config, as other clients write them."""

import os
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from oam.core.config import config
from oam.core.json import JSON, JSONObject, Place
from oam.core.notices import tell
from oam.core.settings import config_file
from oam.core.spelling import check_spelling
from oam.tools.approval import ToolRules
from oam.tools.mcp.config_files import read_config
from oam.tools.mcp.servers import Local, Remote, Server
from oam.tools.mcp.variables import AskInput, Input, Variables, read_env_file

_LISTS = ("mcpServers", "servers")
_FOR_PEOPLE = ("name", "description", "icon", "version", "gallery", "dev")


class Entry(Struct, frozen=True, rename="camel", omit_defaults=True):
    command: str = ""
    args: list[str | int | float] = []
    env: dict[str, str | int | float | None] = {}
    env_file: str = ""
    cwd: str = ""
    url: str = ""
    http_url: str = ""
    server_url: str = ""
    headers: dict[str, str] = {}
    type: str = ""
    enabled: bool = True
    disabled: bool = False
    sandbox_enabled: bool = False
    disabled_tools: tuple[str, ...] = ()
    exclude_tools: tuple[str, ...] = ()
    include_tools: tuple[str, ...] | None = None
    enabled_tools: tuple[str, ...] | None = None
    tools: tuple[str, ...] | None = None
    auto_approve: tuple[str, ...] | bool = ()
    always_allow: tuple[str, ...] | bool = ()

    @property
    def rules(self) -> ToolRules:
        allowed: list[str] = []
        for given in (self.auto_approve, self.always_allow):
            allowed += ["*"] if given is True else given or ()
        return ToolRules(
            allowed=tuple(allowed),
            hidden=self.disabled_tools + self.exclude_tools,
            only=next(iter(self.inclusions), None),
        )

    @property
    def inclusions(self) -> list[tuple[str, ...]]:
        lists = (self.include_tools, self.enabled_tools, self.tools)
        return [names for names in lists if names is not None]


class Configured(Struct, frozen=True, tag=True):
    """A server with its references as they were written. This is what may be stored."""

    name: str
    entry: Entry
    path: str
    steps: tuple[str | int, ...]
    """Where it stands in the file."""
    workspace: str
    inputs: tuple[Input, ...]

    def resolved(self, ask: AskInput | None) -> Server:
        entry, place = self.entry, Place(self.path, self.steps)
        variables = Variables(self.workspace, self.inputs, ask)

        def text(value: object, *steps: str | int) -> str:
            return variables.expanded(str(value), place.at(*steps))

        def path(value: str, key: str) -> str:
            return os.path.expanduser(text(value, key))  # noqa: PTH111 (Path's may raise)

        if not entry.command:
            url = text(entry.url or entry.http_url or entry.server_url, "url")
            headers = {name: text(value, "headers", name) for name, value in entry.headers.items()}
            return Remote(self.name, url, headers)
        folder = Path(self.path).parent
        if folder.name == ".vscode":
            folder = Path(self.workspace)
        env: dict[str, str | None] = {}
        if entry.env_file:
            env |= read_env_file(folder / path(entry.env_file, "envFile"))
        for name, value in entry.env.items():
            env[name] = None if value is None else text(value, "env", name)
        arguments = [text(value, "args", index) for index, value in enumerate(entry.args)]
        argv = (path(entry.command, "command"), *arguments)
        return Local(self.name, argv, str(folder / path(entry.cwd, "cwd")), env)


class _Named(Struct):
    name: Annotated[str, Meta(min_length=1)]


def configured_servers(path: str) -> list[Configured]:
    place = Place(path)
    document = place.convert(read_config(path), JSONObject)
    if document.keys().isdisjoint(_LISTS) and isinstance(document.get("mcp"), dict):
        document, place = document["mcp"], place.at("mcp")  # VS Code's settings.json
    if document.keys().isdisjoint(_LISTS):
        check_spelling(document, _LISTS, place)
        raise place.error('expected an object with "mcpServers"')
    return _servers_in(document, place)


def users_servers() -> list[Configured]:
    """Those in oam's own config file."""
    return _servers_in({"mcpServers": config().mcp_servers}, Place(str(config_file())))


def _servers_in(document: JSONObject, place: Place) -> list[Configured]:
    inputs = place.at("inputs").convert(document.get("inputs") or (), tuple[Input, ...])
    file = Path(os.path.abspath(place.source))  # noqa: PTH100 (Path's keeps a "..")
    servers = []
    for key in filter(document.__contains__, _LISTS):
        for name, given, at in _listed(document[key], place.at(key)):
            if entry := _entry(given, at):
                servers.append(
                    Configured(name, entry, str(file), at.path, str(_workspace(file)), inputs)
                )
    return servers


def _listed(servers: JSON, place: Place) -> list[tuple[str, JSON, Place]]:
    """They stand under their names, or in a list with a `name` each."""
    if isinstance(servers, list):
        return [(place.at(i).read(s, _Named).name, s, place.at(i)) for i, s in enumerate(servers)]
    return [(name, s, place.at(name)) for name, s in place.convert(servers, JSONObject).items()]


def _entry(given: JSON, place: Place) -> Entry | None:
    """None for a server that is switched off."""
    entry = place.read(given, Entry)
    if entry.disabled or not entry.enabled:
        return None
    known = (*Entry.__struct_encode_fields__, *_FOR_PEOPLE)
    check_spelling(given, known, place)
    if entry.type == "sse":
        raise place.at("type").error("the old SSE transport is not supported; use Streamable HTTP")
    if entry.sandbox_enabled:
        raise place.at("sandboxEnabled").error("oam has no sandbox; remove this to run without one")
    if bool(entry.command) == bool(entry.url or entry.http_url or entry.server_url):
        raise place.error('expected either "command" or "url"')
    if len(entry.inclusions) > 1:
        raise place.error('expected only one of "includeTools", "enabledTools" and "tools"')
    for key in given:
        if key not in known:
            tell(str(place.at(key).error("oam does not use this key")))
    return entry


def _workspace(file: Path) -> Path:
    """An editor keeps a project's config in a hidden folder of it, and the user's elsewhere."""
    folder = file.parent
    is_hidden = folder.name.startswith(".")
    is_in_home = str(folder.parent) == os.path.expanduser("~")  # noqa: PTH111
    if (is_hidden and is_in_home) or file == config_file() or folder.parts[-2:] == ("Code", "User"):
        return Path.cwd()
    return folder.parent if is_hidden else folder
