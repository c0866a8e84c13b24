"""The output file. It appears whole, and replaces nothing that a person has written or edited."""

import hashlib
from collections.abc import Iterable
from pathlib import Path

from oam.batch.formats import Format
from oam.batch.journal import Journal
from oam.core.errors import OamError
from oam.core.files import check_writable, is_own_output, replacing
from oam.wire.conversation import saving_to

_FORMATS: dict[str, Format] = {".csv": "csv", ".tsv": "tsv", ".jsonl": "jsonl", ".ndjson": "jsonl"}


def format_of(path: Path) -> Format:
    if format_ := _FORMATS.get(path.suffix.lower()):
        return format_
    raise OamError("usage", f"{path}: the output's name must end in {', '.join(_FORMATS)}")


def check_destination(path: Path, input_path: Path | None) -> None:
    with saving_to(path):
        check_writable(path)
        if input_path and path.exists() and input_path.exists() and path.samefile(input_path):
            raise OamError("usage", f"{path} is the input; give the output another name")
        if is_own_output(path):
            raise OamError("usage", f"{path}: this program's output is redirected there too")


def check_unedited(path: Path, journal: Journal) -> None:
    if (digest := _digest(path)) and not journal.knows_output(digest):
        raise OamError(
            "usage",
            f"{path} was not written by this batch, or has been edited since. Move it away and run"
            " the batch again, or use --restart to replace it and answer every row anew",
        )


def give_up(path: Path, journal: Journal) -> None:
    """The file may be replaced as it now stands."""
    if digest := _digest(path):
        journal.note_output(digest)


def write_output(path: Path, lines: Iterable[str], journal: Journal) -> None:
    digest = hashlib.sha256()
    with saving_to(path), replacing(path) as file:
        for line in lines:
            file.write(data := line.encode())
            digest.update(data)
        check_unedited(path, journal)
        journal.note_output(digest.digest())


def _digest(path: Path) -> bytes | None:
    with saving_to(path):
        if not (path.exists() and path.stat().st_size):
            return None
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
