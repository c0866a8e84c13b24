"""The progress file: each row's result from the moment that it is known, in SQLite."""

import hashlib
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import UNSET, Struct, UnsetType

from oam.batch.spool import Key
from oam.core.errors import OamError
from oam.core.json import JSON, JSONObject, dumps

_APPLICATION_ID = int.from_bytes(b"oam1")
_TABLES = f"""
BEGIN;
PRAGMA application_id = {_APPLICATION_ID};
CREATE TABLE IF NOT EXISTS settings (name TEXT PRIMARY KEY, digest BLOB);
CREATE TABLE IF NOT EXISTS outputs (digest BLOB PRIMARY KEY);
CREATE TABLE IF NOT EXISTS results (
    digest BLOB, occurrence INTEGER, has_failed INTEGER, result BLOB,
    PRIMARY KEY (digest, occurrence)
);
COMMIT;
"""


class Result(Struct, frozen=True, kw_only=True, omit_defaults=True):
    answer: JSON | UnsetType = UNSET
    probabilities: dict[str, float] = {}
    """By field."""
    tool_calls: list[JSONObject] = []
    error: str | None = None


def progress_files(output: Path) -> list[Path]:
    """The progress file, and those that SQLite keeps beside it while it is open."""
    return [Path(f"{output}.progress{suffix}") for suffix in ("", "-wal", "-journal")]


class Journal:
    """Locked while it is open. Without a path, it is a nameless temporary file."""

    def __init__(self, path: Path | None) -> None:
        self._path = path
        if path:
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.exists():  # to close a file would end this process's lock on it
                path.touch(0o600)
        self._database = sqlite3.connect(
            path.absolute() if path else "",
            timeout=0,
            isolation_level=None,
            check_same_thread=False,
        )
        try:
            self._set_up()
        except BaseException:
            self._database.close()
            raise

    def _set_up(self) -> None:
        self._database.execute("PRAGMA locking_mode = EXCLUSIVE")
        (application,) = self._database.execute("PRAGMA application_id").fetchone()
        if application != _APPLICATION_ID and self._has_any("sqlite_master"):
            raise OamError("io_error", f"{self._path}: it is not a progress file of oam's")
        self._database.execute("PRAGMA journal_mode = WAL")
        self._database.execute("PRAGMA synchronous = NORMAL")
        self._database.executescript(_TABLES)
        self._database.executescript("BEGIN EXCLUSIVE; COMMIT")

    def changed(self, settings: Mapping[str, JSON]) -> list[str]:
        """The names of those that the answers so far were not made with."""
        if not self._has_any("results WHERE NOT has_failed"):
            return []
        earlier = dict(self._database.execute("SELECT name, digest FROM settings"))
        return [name for name, value in settings.items() if earlier.get(name) != _digest(value)]

    def begin(self, settings: Mapping[str, JSON], *, restart: bool) -> None:
        """Results under other settings are forgotten."""
        digests = {name: _digest(value) for name, value in settings.items()}
        if restart or digests != dict(self._database.execute("SELECT name, digest FROM settings")):
            self._database.execute("DELETE FROM results")
            self._database.executemany("REPLACE INTO settings VALUES (?, ?)", digests.items())

    def get(self, key: Key) -> Result | None:
        query = "SELECT result FROM results WHERE digest = ? AND occurrence = ?"
        found = self._database.execute(query, key).fetchone()
        return msgspec.json.decode(found[0], type=Result) if found else None

    def put(self, key: Key, result: Result) -> None:
        values = (*key, result.error is not None, msgspec.json.encode(result))
        self._database.execute("REPLACE INTO results VALUES (?, ?, ?, ?)", values)

    def knows_output(self, digest: bytes) -> bool:
        query = "SELECT 1 FROM outputs WHERE digest = ?"
        return self._database.execute(query, [digest]).fetchone() is not None

    def note_output(self, digest: bytes) -> None:
        """A file with this content may be replaced."""
        self._database.execute("REPLACE INTO outputs VALUES (?)", [digest])

    def close(self) -> None:
        """A progress file that holds no progress is removed."""
        try:
            if self._path and not (self._has_any("results") or self._has_any("outputs")):
                self._path.unlink(missing_ok=True)
        finally:
            self._database.close()

    def _has_any(self, rows: str) -> bool:
        return self._database.execute(f"SELECT 1 FROM {rows} LIMIT 1").fetchone() is not None


@contextmanager
def database_errors(path: Path | None) -> Iterator[None]:
    """SQLite's failures as ours."""
    try:
        yield
    except sqlite3.DatabaseError as error:
        place = path or "the batch's temporary file"
        is_locked = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
        problem = "another batch is using it" if is_locked else error
        raise OamError("io_error", f"{place}: {problem}") from None


def _digest(value: JSON) -> bytes:
    return hashlib.sha256(dumps(value).encode()).digest()
