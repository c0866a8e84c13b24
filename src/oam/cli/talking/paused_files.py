"""Temporary transcripts in the state folder, for a turn that has no file of the user's."""

import os
import time
from contextlib import suppress
from pathlib import Path

from oam.core.files import private_folder
from oam.core.settings import state_folder

EXPIRY_DAYS = 30


def new_temporary() -> Path:
    private_folder(state_folder())
    for old in private_folder(_folder()).iterdir():
        with suppress(OSError):
            if old.stat().st_mtime < time.time() - EXPIRY_DAYS * 86_400:
                old.unlink()
    while (path := _folder() / f"oam-{os.urandom(4).hex()}.json").exists():
        pass
    return path


def is_temporary(path: Path) -> bool:
    return path.resolve().parent == _folder().resolve()


def _folder() -> Path:
    return state_folder() / "paused"
