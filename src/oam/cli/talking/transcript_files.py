"""The transcript files that a run writes. It replaces no conversation but the one it continues."""

import fcntl
import os
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path

from oam.core.errors import OamError
from oam.core.json import JSONObject
from oam.core.notices import tell
from oam.wire.conversation import check_replaceable, write_document

_Version = tuple[int, int, int]


class TranscriptFiles:
    def __init__(self) -> None:
        self._continued: dict[Path, _Version | None] = {}
        self._locks: dict[Path, int] = {}

    def continue_from(self, path: Path, *, will_write: bool) -> None:
        """Before it is read. Two runs that both went on in it would lose one's turn."""
        if will_write and not self._lock(path.resolve()):
            raise OamError(
                "busy", f"{path} is in use by another run; try again when that has ended"
            )
        self._continued[path.resolve()] = _version(path)

    def start_afresh(self) -> None:
        self._continued.clear()

    def holds_another(self, path: Path) -> bool:
        version = _version(path)
        return version is not None and version != self._continued.get(path.resolve())

    def write(self, document: JSONObject, path: Path) -> None:
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            with suppress(OSError):  # of two runs that start one file, the later finds the earlier
                folder = os.open(target.parent, os.O_RDONLY)
                stack.callback(os.close, folder)
                fcntl.flock(folder, fcntl.LOCK_EX)
            if self.holds_another(path):
                check_replaceable(path)
                tell(f"the conversation that was in {path} is now in {_set_aside(target)}")
            write_document(document, path)
            self._continued[target] = _version(path)
            self._lock(target)

    def _lock(self, path: Path) -> bool:
        """False if another run holds it. The lock ends with the process, however that ends."""
        if path in self._locks:
            os.close(self._locks.pop(path))
        try:
            self._locks[path] = descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return os.path.samestat(os.fstat(descriptor), path.stat()) or self._lock(path)
        except BlockingIOError:
            return False
        except OSError:  # reading it will say why, or its file system has no locks
            return True


def _version(path: Path) -> _Version | None:
    """None if there is nothing to lose."""
    with suppress(OSError):
        if (status := path.stat()).st_size:
            return status.st_ino, status.st_size, status.st_mtime_ns
    return None


def _set_aside(path: Path) -> Path:
    names = (path.with_name(f"{path.stem}.{number}{path.suffix}") for number in count(1))
    return path.rename(next(name for name in names if not os.path.lexists(name)))
