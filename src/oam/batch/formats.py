"""The output's text, as CSV or as JSON lines."""

import csv
import io
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from oam.batch.rows import Row, Source
from oam.core.json import JSON, JSONObject, dumps, spaced

Format = Literal["csv", "tsv", "jsonl"]
Answered = Iterable[tuple[Row, JSONObject]]
"""Each row with its new cells."""

_FORMULA_STARTS = ("=", "+", "-", "@")


def json_lines(rows: Answered) -> Iterator[str]:
    for row, new_cells in rows:
        yield dumps(row.cells | new_cells) + "\n"


def table_lines(
    rows: Answered, source: Source, new_columns: Sequence[str], delimiter: str
) -> Iterator[str]:
    style, is_from_a_table = source.style, source.kind == "table"

    def line(cells: Iterable[str]) -> str:
        text = io.StringIO()
        csv.writer(text, delimiter=delimiter).writerow(cells)  # so both line ends get quotes
        return text.getvalue().removesuffix("\r\n") + style.line_end

    def own_cell(row: Row, column: str) -> str:
        is_string = bytes(row.cells.get(column, b"")).startswith(b'"')
        return _inert(row.text(column)) if is_string and not is_from_a_table else row.text(column)

    if style.separator_line and delimiter == style.delimiter:
        yield style.separator_line
    yield from map(line, style.title_rows)
    headings = source.columns.values() if is_from_a_table else map(_inert, source.columns)
    yield line([*headings, *map(_inert, new_columns)])
    for row, new_cells in rows:
        own = [own_cell(row, column) for column in source.columns]
        yield line([*own, *(_new_cell(new_cells.get(name), delimiter) for name in new_columns)])


def _new_cell(value: JSON, delimiter: str) -> str:
    if value is None:
        return ""
    if isinstance(value, str):
        return _inert(value)
    if isinstance(value, float) and delimiter == ";":
        # Spreadsheets save with semicolons where the comma is the decimal mark, and 1.5 a date.
        return spaced(value).replace(".", ",")
    return spaced(value)


def _inert(text: str) -> str:
    """With an apostrophe before what a spreadsheet would run as a formula."""
    start = unicodedata.normalize("NFKC", text.lstrip()[:1])
    return f"'{text}" if start.startswith(_FORMULA_STARTS) else text
