"""Things that a user must be told, though the work goes on."""

import logging
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from oam.core.files import private_folder
from oam.core.settings import state_folder

logger = logging.getLogger("oam")
_listeners: list[Callable[[str], None]] = []


def tell(message: str) -> None:
    """Through the logger `oam`, and so on stderr unless the program has set up logging."""
    if _listeners:
        _listeners[-1](message)
    else:
        logger.warning("Note: %s", message)


@contextmanager
def redirected(listener: Callable[[str], None]) -> Iterator[None]:
    """For a command that has a form of its own for notices."""
    _listeners.append(listener)
    try:
        yield
    finally:
        _listeners.pop()


def tell_once(message: str) -> None:
    """Where the state folder cannot be written, every process tells it again."""
    marker = state_folder() / "told" / f"{zlib.crc32(ascii(message).encode()):08x}"
    with suppress(OSError):
        if marker.exists():
            return
        private_folder(state_folder())
        private_folder(marker.parent)
        marker.touch()
    tell(message)
