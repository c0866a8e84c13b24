"""Reads a folder as one row for each file."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NoReturn

import msgspec

from oam.batch.rows import Row, Source
from oam.core.errors import OamError
from oam.core.json import well_formed
from oam.core.notices import tell

FILE, TEXT = "file", "text"
"""What a prompt may name: the path within the folder, and the content. Only the path is a cell."""


def read_folder(folder: Path, own_files: Collection[Path]) -> Source:
    """`own_files` are the batch's output and progress, which may lie in the folder."""
    rows = (_row(path, folder) for path in _files(folder, {*map(Path.resolve, own_files)}))
    return Source(name=str(folder), kind="folder", rows=rows, columns={FILE: FILE})


def _files(folder: Path, own_files: Collection[Path]) -> Iterator[Path]:
    hidden = 0
    for parent, folders, files in os.walk(folder, onerror=_refuse):
        hidden += sum(name.startswith(".") for name in (*folders, *files))
        folders[:] = _visible(folders)
        for link in filter(Path.is_symlink, (Path(parent, name) for name in folders)):
            tell(f"{link} is a link to a folder, and is left out")
        for name in _visible(files):
            if (path := Path(parent, name)).resolve() not in own_files:
                yield path
    if hidden:
        tell(f"{folder}: {hidden} hidden file(s) or folder(s) are left out")


def _visible(names: list[str]) -> list[str]:
    return sorted(name for name in names if not name.startswith("."))


def _row(path: Path, folder: Path) -> Row:
    name = well_formed(str(path.relative_to(folder)))
    return Row(name, {FILE: msgspec.Raw(msgspec.json.encode(name))}, os.fsencode(path))


def _refuse(error: OSError) -> NoReturn:
    raise OamError("invalid_input", f"{error.filename}: cannot be read: {error.strerror}")
