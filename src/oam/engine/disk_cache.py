"""The folder that holds prefix states between runs: its layout, its size, and clearing it."""

import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from oam.core.settings import cache_folder, whole_number

SUFFIX = ".prefix"
_DEFAULT_LIMIT_MB = 4096
_ABANDONED_SECONDS = 3600


class CachedFile(NamedTuple):
    used_at: float
    size_bytes: int
    path: Path


def root() -> Path:
    """Holds one folder for each combination of weights, build and settings."""
    return cache_folder() / "prefixes"


def limit_bytes() -> int:
    given = whole_number("OAM_CACHE_LIMIT_MB", minimum=0)
    return (_DEFAULT_LIMIT_MB if given is None else given) * 2**20


def files(pattern: str = f"*{SUFFIX}") -> list[CachedFile]:
    """Least recently used first."""
    found = []
    for path in root().glob(f"*/{pattern}"):
        with suppress(FileNotFoundError):  # another process got there first
            status = path.stat()
            found.append(CachedFile(status.st_mtime, status.st_size, path))
    return sorted(found)


def shrink(to_bytes: int) -> None:
    entries = files()
    total = sum(entry.size_bytes for entry in entries)
    for entry in entries:
        if total > to_bytes:
            entry.path.unlink(missing_ok=True)
            total -= entry.size_bytes
    for draft in files(".*.part"):
        if draft.used_at < time.time() - _ABANDONED_SECONDS:
            draft.path.unlink(missing_ok=True)


def clear() -> int:
    """Remove everything; returns the bytes freed."""
    entries = files("*")
    for entry in entries:
        entry.path.unlink(missing_ok=True)
    return sum(entry.size_bytes for entry in entries)
