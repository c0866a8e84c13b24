"""Things that a user is told once, and not at every run."""

import logging
import zlib
from contextlib import suppress

from oam.core.files import private_folder
from oam.core.settings import state_folder

logger = logging.getLogger("oam")


def tell_once(message: str) -> None:
    """Where the state folder cannot be written, every process tells it again."""
    marker = state_folder() / "told" / f"{zlib.crc32(ascii(message).encode()):08x}"
    with suppress(OSError):
        if marker.exists():
            return
        private_folder(state_folder())
        private_folder(marker.parent)
        marker.touch()
    logger.warning("Note: %s", message)
