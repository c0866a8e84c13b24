"""Which MCP servers are meant: by a command, a script, a URL, or an `mcpServers` file."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import Struct

from oam.core.errors import OamError
from oam.core.files import read_json
from oam.core.hosts import is_loopback
from oam.core.json import JSON, JSONObject, Place

_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")
_INTERPRETERS = {".py": "python3", ".js": "node", ".mjs": "node"}


class Local(Struct, frozen=True, tag=True):
    name: str
    argv: tuple[str, ...]
    cwd: str
    env: dict[str, str] = {}


class Remote(Struct, frozen=True, tag=True):
    name: str
    url: str
    headers: dict[str, str] | None = None
    """None for a server that was named by its URL alone: only that kind is sent the token."""


Server = Local | Remote


class _Entry(Struct):
    command: str = ""
    args: list[str | int | float] = []
    env: dict[str, str | int | float] = {}
    cwd: str = "."
    url: str = ""
    headers: dict[str, str] = {}
    type: str = ""
    disabled: bool = False


def named_servers(text: str) -> list[Server]:
    if text.lower().startswith(("http://", "https://")):
        return [Remote(_shown(text), text)]
    is_file = os.path.isfile(text)  # noqa: PTH113 (Path.is_file raises for an overlong name)
    if text.lower().endswith(".json") and (is_file or " " not in text):
        return configured_servers(text)
    try:
        program, *arguments = [text] if is_file else shlex.split(text)
    except ValueError as error:
        problem = error if text.strip() else "it is empty"
        raise OamError("usage", f"the MCP command {text!r} cannot be read: {problem}") from None
    argv = (program, *arguments)
    if os.path.isfile(program):  # noqa: PTH113
        argv = (*_interpreter(program), str(Path(program).absolute()), *arguments)
    # Arguments may hold a secret, and the name goes into messages.
    script = (
        word for word in arguments[:2] if re.fullmatch(r"[\w@./][\w@./ -]*[./][\w@.-]+", word)
    )
    return [Local(" ".join([program, *script]), argv, str(Path.cwd()))]


def configured_servers(path: str) -> list[Server]:
    """Local servers start in the file's folder."""
    place = Place(path)
    document = place.convert(read_json(path), JSONObject)
    if not (key := next(filter(document.__contains__, ("mcpServers", "servers")), None)):
        raise place.error('expected an object with "mcpServers"')
    servers: list[Server] = []
    for name, given in place.at(key).convert(document[key], JSONObject).items():
        at = place.at(key, name)
        if at.read(given, _Entry).disabled:
            continue
        entry = at.read(_expanded(given, at), _Entry)
        if entry.type == "sse":
            raise at.at("type").error("the old SSE transport is not supported; use Streamable HTTP")
        if bool(entry.command) == bool(entry.url):
            raise at.error('expected either "command" or "url"')
        if entry.url:
            servers.append(Remote(name, entry.url, entry.headers))
        else:
            argv = (os.path.expanduser(entry.command), *map(str, entry.args))  # noqa: PTH111
            cwd = Path(path).absolute().parent / os.path.expanduser(entry.cwd)  # noqa: PTH111
            servers.append(Local(name, argv, str(cwd), {k: str(v) for k, v in entry.env.items()}))
    return servers


def checked_headers(server: Remote, token: str | None) -> dict[str, str]:
    """Refuses to send a secret where others could read it."""
    bearer = {"Authorization": f"Bearer {token.strip()}"} if token else {}
    headers = bearer if server.headers is None else server.headers
    if not all(text.isascii() and text.isprintable() for pair in headers.items() for text in pair):
        raise OamError("usage", f"{server.name}: its token or a header holds a control character")
    try:
        url = urlsplit(server.url)
        host = url.hostname if url.scheme in ("http", "https") and url.port != 0 else None
    except ValueError:
        host = None
    if not host:
        raise OamError("usage", f"{server.name}: its URL is malformed")
    if (headers or url.password) and url.scheme == "http" and not is_loopback(host):
        raise OamError("usage", f"{server.name}: a token or header needs https://, not http://")
    return headers


def _shown(url: str) -> str:
    return re.sub(r"(?<=//)[^/]*@|[?#].*", "", url)


def _interpreter(script: str) -> list[str]:
    name = _INTERPRETERS.get(Path(script).suffix)
    return (
        [sys.executable] if name == "python3" and not shutil.which(name) else [name] if name else []
    )


def _expanded(value: JSON, place: Place) -> JSON:
    def variable(match: re.Match[str]) -> str:
        if (text := os.environ.get(match[1], match[2])) is None:
            raise place.error(f"the environment variable {match[1]} is not set")
        return text

    if isinstance(value, dict):
        return {key: _expanded(member, place.at(key)) for key, member in value.items()}
    if isinstance(value, list):
        return [_expanded(item, place.at(index)) for index, item in enumerate(value)]
    return _VARIABLE.sub(variable, value) if isinstance(value, str) else value
