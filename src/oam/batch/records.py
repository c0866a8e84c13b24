"""Reads rows that name their own columns: JSON lines, or a program's dicts."""

from collections.abc import Iterable, Iterator, Mapping

import msgspec
from msgspec import Raw

from oam.batch.rows import Row, Source, check_width
from oam.core.errors import OamError
from oam.core.files import parse_json
from oam.core.json import dumps

_MEMBERS = msgspec.json.Decoder(dict[str, Raw])


def read_json_lines(lines: Iterable[str], name: str) -> Source:
    def rows() -> Iterator[Row]:
        for number, line in enumerate(lines, 1):
            if line.strip():
                yield Row(f"line {number}", _members(line.strip(), f"{name}: line {number}"))

    return _source(rows(), name)


def read_mappings(mappings: Iterable[Mapping[str, object]]) -> Source:
    def rows() -> Iterator[Row]:
        for index, mapping in enumerate(mappings):
            place = f"rows[{index}]"
            if not isinstance(mapping, Mapping):
                problem = f"expected a dict of columns, not {type(mapping).__name__}"
                raise OamError("invalid_input", f"{place}: {problem}")
            try:
                members = _MEMBERS.decode(msgspec.json.encode(dict(mapping), enc_hook=str))
            except (TypeError, ValueError, RecursionError) as error:
                raise OamError("invalid_input", f"{place}: {error}") from None
            yield Row(place, members)

    return _source(rows(), "the input")


def _members(line: str, place: str) -> dict[str, Raw]:
    if line.startswith("[") or line == "{":
        problem = "each line must be one whole JSON object; `jq -c '.[]'` makes that of an array"
        raise OamError("invalid_input", f"{place}: {problem}")
    if not isinstance(value := parse_json(line, place), dict):
        raise OamError("invalid_input", f"{place}: expected a JSON object")
    try:
        return _MEMBERS.decode(line)
    except msgspec.DecodeError:  # half a surrogate pair, which `parse_json` has mended
        return _MEMBERS.decode(dumps(value))


def _source(rows: Iterator[Row], name: str) -> Source:
    columns: dict[str, str] = {}

    def noting_columns() -> Iterator[Row]:
        for row in rows:
            columns.update({column: column for column in row.cells})
            check_width(len(columns), f"{name}: {row.place}")
            yield row

    return Source(name=name, kind="records", rows=noting_columns(), columns=columns)
