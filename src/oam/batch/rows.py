"""A batch's input, whatever it was read from."""

from collections.abc import Container, Iterator
from typing import Literal

from msgspec import Raw, Struct

from oam.core.errors import OamError
from oam.core.json import loads

MAX_COLUMNS = 16_384


class Row(Struct, frozen=True):
    place: str
    """Where a person finds it: `row 7`, `line 7` or a file's name."""
    cells: dict[str, Raw]
    """As JSON text, so that a number keeps its spelling."""
    path: bytes = b""
    """The file that it stands for, in a folder."""

    def text(self, column: str) -> str:
        written = bytes(self.cells.get(column, b"null"))
        if written.startswith(b'"'):
            return str(loads(written))
        return "" if written == b"null" else written.decode()


class TableStyle(Struct, frozen=True, kw_only=True):
    """How a table was saved. The output is saved alike, for the program that made the input."""

    delimiter: str = ","
    line_end: str = "\n"
    has_byte_order_mark: bool = True
    separator_line: str = ""
    """Excel's `sep=;`."""
    title_rows: tuple[list[str], ...] = ()


class Source(Struct, frozen=True, kw_only=True):
    name: str
    kind: Literal["table", "records", "folder"]
    rows: Iterator[Row]
    columns: dict[str, str]
    """Each column's unique name, and its heading as written. Records add to it as they are read."""
    style: TableStyle = TableStyle()


def unused_name(name: str, taken: Container[str]) -> str:
    candidate, number = name, 1
    while candidate in taken:
        number += 1
        candidate = f"{name}_{number}"
    return candidate


def check_width(count: int, place: str) -> None:
    if count > MAX_COLUMNS:
        raise OamError("invalid_input", f"{place}: there are more than {MAX_COLUMNS} columns")
