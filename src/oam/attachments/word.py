"""A Word document's text: headers, body, tables, footers, notes and comments."""

import io
import re
import warnings
import zipfile
from typing import NamedTuple

from docx2python import docx2python

from oam.core.errors import OamError
from oam.core.words import paragraphs

MAX_XML_BYTES = 256 * 2**20
_PICTURE = re.compile(r"----media/[^\n]*?----")
"""What the library puts in a picture's place."""
_ROOT_TAG = re.compile(rb"<\w[^<>]*[^<>/](?=/?>)")
_LINKS_PREFIX = b' xmlns:r="http://schemas.openxmlformats.org/officeDocument/2006/relationships"'

_Table = list[list[list[str]]]
"""Rows of cells of paragraphs. Text outside a table is a table of one cell."""


class WordText(NamedTuple):
    text: str
    pictures: int


def read_word(data: bytes, name: str) -> WordText:
    try:
        with (
            warnings.catch_warnings(action="ignore"),  # of list styles that it writes more plainly
            docx2python(_xml_parts(data, name), duplicate_merged_cells=False) as document,
        ):
            texts = [_table_text(table) for table in document.document]
            for about, author, _, comment in document.comments:
                texts.append(f'Comment by {author} on "{about}": {comment}')
    except OamError:
        raise
    except Exception:  # the libraries raise many kinds for a damaged archive or its XML
        raise OamError("invalid_input", f"{name}: the Word document is damaged") from None
    text, pictures = _PICTURE.subn("", paragraphs(*texts))
    return WordText(text.strip(), pictures)


def _xml_parts(data: bytes, name: str) -> io.BytesIO:
    """As an archive. The library needs the prefix `r`, which a part without links may leave out."""
    copy = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(data)) as archive, zipfile.ZipFile(copy, "w") as target:
        parts = [part for part in archive.infolist() if part.filename.endswith((".xml", ".rels"))]
        if sum(part.file_size for part in parts) > MAX_XML_BYTES:
            problem = f"it unpacks to more than {MAX_XML_BYTES >> 20} MiB"
            raise OamError("invalid_input", f"{name}: {problem}")
        for part in parts:
            xml = archive.read(part)
            if (root := _ROOT_TAG.search(xml)) and b"xmlns:r=" not in root[0]:
                xml = xml[: root.end()] + _LINKS_PREFIX + xml[root.end() :]
            target.writestr(part.filename, xml)
    return copy


def _table_text(table: _Table) -> str:
    lines = []
    for row in table:
        if len(row) == 1:
            lines.append(paragraphs(*(paragraph.rstrip() for paragraph in row[0])))
        else:
            lines.append(" | ".join(" ".join(cell).strip() for cell in row))
    return "\n".join(lines).strip("\n")
