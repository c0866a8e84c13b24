"""Opens a batch's input, and tells which kind it is."""

import io
import json
import os
import re
import sys
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain, count
from pathlib import Path

from oam.batch.folders import read_folder
from oam.batch.records import read_json_lines, read_mappings
from oam.batch.rows import Source
from oam.batch.tables import read_table
from oam.batch.template import Template
from oam.core.errors import OamError
from oam.core.files import MAX_INPUT_BYTES, STDIN, source_name

Input = str | os.PathLike[str] | Iterable[Mapping[str, object]]

_UNDECODABLE = re.compile("[\udc80-\udcff]")
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


@contextmanager
def open_source(
    given: Input, template: Template, encoding: str | None, own_files: Collection[Path]
) -> Iterator[Source]:
    if isinstance(given, str) and not given:  # `Path` would take it for the current folder
        raise OamError("usage", "the input's name is empty")
    if isinstance(given, str | os.PathLike) and (given == STDIN or not Path(given).is_dir()):
        path = os.fspath(given)
        with _opened(path) as file, _decoding(file, source_name(path), encoding) as text:
            yield _read_file(text, source_name(path), template)
    elif encoding:
        raise OamError("usage", "an encoding can be given only for a CSV or JSONL file")
    elif isinstance(given, str | os.PathLike):
        yield read_folder(Path(given), own_files)
    else:
        yield read_mappings(given)


def _opened(path: str) -> io.BufferedReader:
    if path == STDIN and sys.stdin is None:
        raise OamError("invalid_input", "standard input is closed")
    try:
        if path == STDIN:
            return open(sys.stdin.fileno(), "rb", closefd=False)
        return Path(path).open("rb")
    except OSError as error:
        raise OamError("invalid_input", f"{path}: cannot be read: {error.strerror}") from None


def _decoding(file: io.BufferedReader, name: str, encoding: str | None) -> io.TextIOWrapper:
    start = file.peek(4)[:4]
    if start in _WORKBOOK_STARTS:
        problem = "it is a workbook or an archive; save the sheet as CSV"
        raise OamError("invalid_input", f"{name}: {problem}")
    encoding = encoding or json.detect_encoding(start)
    try:
        return io.TextIOWrapper(file, encoding, errors="surrogateescape", newline="")
    except LookupError:
        raise OamError("usage", f"{encoding!r} is no known text encoding") from None


def _read_file(text: io.TextIOWrapper, name: str, template: Template) -> Source:
    lines, leading = _lines(text, name), []
    for line in lines:
        leading.append(line)
        if line.strip():
            break
    else:
        raise OamError("invalid_input", f"{name}: it is empty")
    suffix, lines = Path(name).suffix.lower(), chain(leading, lines)
    opens_an_object = line.lstrip().startswith("{") and suffix not in (".csv", ".tsv")
    if opens_an_object or suffix in (".jsonl", ".ndjson", ".json"):
        return read_json_lines(lines, name)
    # Without the mark, a program that saves another encoding would not take the output for UTF-8.
    return read_table(lines, name, template, has_byte_order_mark=text.encoding != "utf-8")


def _lines(text: io.TextIOWrapper, name: str) -> Iterator[str]:
    undecodable = (
        f"it is not valid {text.encoding.upper()}; save the file as UTF-8, or give its encoding,"
        " such as --encoding cp1252"
    )
    for number in count(1):
        place = f"{name}: line {number}"
        try:
            line = text.readline(MAX_INPUT_BYTES + 1)
        except UnicodeError:
            raise OamError("invalid_input", f"{name}: {undecodable}") from None
        if not line:
            return
        if "\0" in line:
            raise OamError("invalid_input", f"{place}: it holds binary data, not text")
        if _UNDECODABLE.search(line):
            raise OamError("invalid_input", f"{place}: {undecodable}")
        if len(line) > MAX_INPUT_BYTES:
            raise OamError("invalid_input", f"{place}: longer than {MAX_INPUT_BYTES >> 20} MiB")
        yield line.removeprefix("\ufeff") if number == 1 else line
