"""Holds the input in a nameless temporary file, so that memory does not grow with it.

The input is thus read once: it may be a pipe, and may change while the batch runs.
"""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import msgspec

from oam.batch.rows import Row

_ROW = msgspec.json.Decoder(Row)


class Key(NamedTuple):
    """What a row's answer is filed under. It stays the same when rows are added or sorted."""

    digest: bytes
    occurrence: int
    """Among the rows with this digest."""


class Spool:
    def __init__(self) -> None:
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript(
            "CREATE TABLE rows (row BLOB);"
            "CREATE TABLE keys (number INTEGER PRIMARY KEY, digest BLOB, occurrence INTEGER);"
            "CREATE INDEX by_key ON keys (digest, occurrence);"
        )

    def fill(self, rows: Iterable[Row]) -> int:
        """Returns their number."""
        encoded = ([msgspec.json.encode(row)] for row in rows)
        return self._database.executemany("INSERT INTO rows VALUES (?)", encoded).rowcount

    def assign_keys(self, digest_of: Callable[[Row], bytes]) -> None:
        """A blank row gets none."""
        for number, data in self._database.execute("SELECT rowid, row FROM rows ORDER BY rowid"):
            row = _ROW.decode(data)
            if any(row.text(column).strip() for column in row.cells):
                self._database.execute(
                    "INSERT INTO keys SELECT :number, :digest, coalesce(max(occurrence), 0) + 1"
                    " FROM keys WHERE digest = :digest",
                    {"number": number, "digest": digest_of(row)},
                )

    def __iter__(self) -> Iterator[tuple[Row, Key | None]]:
        for data, digest, occurrence in self._database.execute(
            "SELECT row, digest, occurrence FROM rows LEFT JOIN keys ON number = rows.rowid"
            " ORDER BY rows.rowid"
        ):
            yield _ROW.decode(data), Key(digest, occurrence) if digest else None

    def close(self) -> None:
        self._database.close()
