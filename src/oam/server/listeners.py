"""The sockets that the server listens on."""

import errno
import os
import socket
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from oam.core.errors import OamError
from oam.server.settings import Settings

_BACKLOG = 2048


@contextmanager
def listening(settings: Settings) -> Iterator[list[socket.socket]]:
    """TCP first, if there is one. A Unix socket's file goes when the block ends."""
    with ExitStack() as stack:
        sockets = []
        if settings.port is not None:
            sockets.append(stack.enter_context(_tcp(settings.host, settings.port)))
        if settings.socket is not None:
            sockets.append(stack.enter_context(_unix(Path(settings.socket))))
            stack.callback(Path(settings.socket).unlink, missing_ok=True)
        yield sockets


def address(listener: socket.socket) -> str:
    if listener.family == socket.AF_UNIX:
        return f"unix:{listener.getsockname()}"
    host, port = listener.getsockname()[:2]
    return f"http://{f'[{host}]' if ':' in host else host}:{port}/v1"


def _tcp(host: str, port: int) -> socket.socket:
    try:
        # IPv4 first: most clients try 127.0.0.1 for localhost.
        family, *_, place = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        listener = socket.create_server(place, family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError) as error:
        is_taken = isinstance(error, OSError) and error.errno == errno.EADDRINUSE
        problem = "it is in use; choose another with --port" if is_taken else str(error)
        raise OamError(
            "server_start_failed", f"cannot listen on {host} port {port}: {problem}"
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # connections inherit it
    return listener


def _unix(path: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    umask = os.umask(0o177)  # mode 0600 from the first moment
    try:
        _remove_if_stale(path)
        listener.bind(str(path))
        listener.listen(_BACKLOG)
    except OSError as error:
        listener.close()
        problem = error.strerror or str(error)
        raise OamError("server_start_failed", f"cannot listen on {path}: {problem}") from None
    finally:
        os.umask(umask)
    return listener


def _remove_if_stale(path: Path) -> None:
    with suppress(FileNotFoundError), socket.socket(socket.AF_UNIX) as probe:
        if not stat.S_ISSOCK(path.lstat().st_mode):
            raise OSError("something that is not a socket is already there")
        if probe.connect_ex(str(path)) == 0:
            raise OSError("another server is listening there")
        path.unlink()
