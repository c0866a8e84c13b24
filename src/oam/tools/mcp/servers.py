"""An MCP server as it is started or reached: a command, a script or a URL."""

import os
import re
import shlex
import shutil
import sys
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import Struct

from oam.core.errors import OamError
from oam.core.hosts import is_loopback

_INTERPRETERS = {".py": "python3", ".js": "node", ".mjs": "node", ".cjs": "node"}


class Local(Struct, frozen=True, tag=True):
    name: str
    argv: tuple[str, ...]
    cwd: str
    env: dict[str, str | None] = {}
    """None withholds a variable that it would inherit."""


class Remote(Struct, frozen=True, tag=True):
    name: str
    url: str
    headers: dict[str, str] | None = None
    """None for a server that was named by its URL alone: only that kind is sent the token."""


Server = Local | Remote


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def named_server(text: str) -> Server:
    if is_url(text):
        return Remote(_shown(text), text)
    is_file = os.path.isfile(text)  # noqa: PTH113 (Path.is_file raises for an overlong name)
    if is_file and not (_interpreter(text) or os.access(text, os.X_OK)):
        raise OamError(
            "usage",
            f"{text} is not executable; name an MCP config .json, .jsonc or .yaml, or try chmod +x",
        )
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
    return Local(" ".join([program, *script]), argv, str(Path.cwd()))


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
