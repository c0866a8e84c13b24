"""Makes each row's prompt."""

import hashlib
import os
import threading
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from oam.attachments.attachment import Content, content_of, images_of, read_attachment
from oam.attachments.framing import framed
from oam.batch.folders import FILE, TEXT
from oam.batch.rows import Row, Source
from oam.batch.template import Template, listed
from oam.core.errors import OamError
from oam.core.images import Image
from oam.core.json import dumps
from oam.core.notices import tell
from oam.core.transcript import Prompt
from oam.core.words import paragraphs
from oam.models.model import ModelInfo

_reading = threading.Lock()
"""PDFium takes one thread at a time."""


class Prompts:
    """Made once all rows have been read, since only then are the columns of records known."""

    def __init__(self, template: Template, source: Source) -> None:
        columns = {FILE: FILE, TEXT: TEXT} if source.kind == "folder" else source.columns
        names, headings = [*columns], [*columns.values()]
        if not template.names and source.kind != "folder":
            problem = "the prompt names no column, so it would be the same for every row"
            raise OamError("usage", f"{problem}; {source.name} has {listed(headings)}")
        self._template = template
        positions = template.positions(headings, source.name)
        self._columns = {name: names[position] for name, position in positions.items()}

    def digest(self, row: Row) -> bytes:
        """Of all that the row brings to its prompt."""
        digest = hashlib.sha256(dumps([*map(row.text, self._columns.values())]).encode())
        if row.path:
            digest.update(row.cells[FILE])
            if (path := Path(os.fsdecode(row.path))).is_file():
                with suppress(OSError), path.open("rb") as file:  # the row reports the fault
                    digest.update(hashlib.file_digest(file, "sha256").digest())
        return digest.digest()

    def for_cells(self, row: Row, shared: Sequence[Content]) -> Prompt:
        """`shared` goes first, where it stays cached from row to row."""
        values = {name: row.text(column) for name, column in self._columns.items()}
        if not any(value.strip() for value in values.values()):  # the model would make it up
            raise OamError("invalid_input", f"the row has nothing in {listed([*values])}")
        return _prompt(shared, self._template.filled(values))

    def for_file(self, row: Row, shared: Sequence[Content], model: ModelInfo) -> Prompt:
        """Blocks while the file is read. Unless the prompt places its text, that goes first."""
        content = _content(Path(os.fsdecode(row.path)), model)
        given = {FILE: row.text(FILE), TEXT: content.text.strip("\n")}
        text = self._template.filled({name: given[at] for name, at in self._columns.items()})
        if TEXT not in self._columns.values():
            text = paragraphs(given[TEXT], text)
        return _prompt(shared, text, content.images)


def _prompt(shared: Sequence[Content], text: str, own_images: tuple[Image, ...] = ()) -> Prompt:
    return Prompt(paragraphs(framed(shared), text), images=images_of(shared) + own_images)


def _content(path: Path, model: ModelInfo) -> Content:
    if path.exists() and not path.is_file():  # a named pipe would never end
        raise OamError("invalid_input", f"{path}: it is not a regular file")
    with _reading:
        attachment = read_attachment(str(path.absolute() if str(path) == "-" else path))
        content = content_of(attachment, sees_images=model.sees_images, window=model.context_size)
    if not any(str(part).strip() for part in attachment.parts):
        raise OamError("invalid_input", f"{path}: it is empty")
    for notice in content.notices:
        tell(notice)
    return content
