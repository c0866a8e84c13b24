"""Reads CSV as spreadsheets save it."""

import csv
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import NamedTuple

import msgspec

from oam.batch.rows import Row, Source, TableStyle, check_width, unused_name
from oam.batch.template import Template
from oam.core.errors import OamError
from oam.core.files import MAX_INPUT_BYTES
from oam.core.notices import tell

_DELIMITERS = ",;\t|"
_NO_DELIMITER = "\0"
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?\s*', re.IGNORECASE)
_HEADER_WITHIN_LINES = 50


class _Header(NamedTuple):
    headings: list[str]
    delimiter: str
    rows_above: int


def read_table(
    lines: Iterator[str], name: str, template: Template, *, has_byte_order_mark: bool
) -> Source:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_INPUT_BYTES))
    start = [*islice(lines, _HEADER_WITHIN_LINES)]
    separator = _SEPARATOR_LINE.fullmatch(start[0])
    separator_line = start.pop(0) if separator else ""
    header = _find_header(start, separator[1] if separator else _DELIMITERS, template, name)
    check_width(len(header.headings), name)
    # In a single column, a spreadsheet quotes only its own delimiter, and any other is text.
    delimiter = header.delimiter if len(header.headings) > 1 else _NO_DELIMITER
    records = _records(chain(start, lines), delimiter, name, lines_before=bool(separator))
    *title_rows, _ = (cells for _, cells in islice(records, header.rows_above + 1))
    if any(cell.strip() for cells in title_rows for cell in cells):
        tell(f"{name}: row {header.rows_above + 1} is the header; the rows above it get no answer")

    columns: dict[str, str] = {}
    for number, heading in enumerate(header.headings, 1):
        columns[unused_name(heading or f"column_{number}", columns)] = heading
    style = TableStyle(
        delimiter=header.delimiter,
        line_end="\r\n" if start[0].endswith("\r\n") else "\n",
        has_byte_order_mark=has_byte_order_mark,
        separator_line=separator_line,
        title_rows=tuple(title_rows),
    )
    rows = _rows(records, [*columns], header, name)
    return Source(name=name, kind="table", rows=rows, columns=columns, style=style)


def _find_header(lines: list[str], delimiters: str, template: Template, name: str) -> _Header:
    """The first row that may be a header and has the prompt's columns; or else the first row."""
    candidates = [c for delimiter in delimiters for c in _possible_headers(lines, delimiter)]
    if not candidates:
        raise OamError("invalid_input", f"{name}: no header was found in it")
    fitting = [header for header in candidates if template.is_served_by(header.headings)]
    return min(fitting or candidates, key=lambda header: (header.rows_above, -len(header.headings)))


def _possible_headers(lines: list[str], delimiter: str) -> Iterator[_Header]:
    """A header fills more cells than any title above it. A row of data does not."""
    most_filled = 0
    with suppress(csv.Error):
        for index, cells in enumerate(csv.reader(lines, delimiter=delimiter)):
            if (filled := sum(bool(cell.strip()) for cell in cells)) > most_filled:
                most_filled = filled
                yield _Header(cells, delimiter, index)


def _records(
    lines: Iterable[str], delimiter: str, name: str, lines_before: int
) -> Iterator[tuple[int, list[str]]]:
    """Each with the line that it starts on."""
    reader = csv.reader(lines, delimiter=delimiter, strict=True)
    while True:
        line = lines_before + reader.line_num + 1
        try:
            yield line, next(reader)
        except StopIteration:
            return
        except csv.Error:
            problem = "a cell opens with a quote, and does not end with one"
            advice = 'put the whole cell in quotes, and write each quote inside it as ""'
            raise OamError("invalid_input", f"{name}: line {line}: {problem}; {advice}") from None


def _rows(
    records: Iterable[tuple[int, list[str]]], columns: list[str], header: _Header, name: str
) -> Iterator[Row]:
    for number, (line, cells) in enumerate(records, header.rows_above + 2):
        if any(cell.strip() for cell in cells[len(columns) :]):
            raise OamError(
                "invalid_input",
                f"{name}: line {line} has {len(cells)} cells, and the header {len(columns)};"
                f" a cell that holds {header.delimiter!r} needs quotes around it",
            )
        written = [msgspec.Raw(msgspec.json.encode(cell)) for cell in cells]
        yield Row(f"row {number}", dict(zip(columns, written, strict=False)))
