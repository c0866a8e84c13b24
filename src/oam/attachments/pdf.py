"""A PDF's pages: their text, or a picture of those that have none."""

import functools
from collections.abc import Callable
from contextlib import closing
from typing import Any, NamedTuple

import pypdfium2
from pypdfium2 import raw

from oam.core.errors import OamError
from oam.core.images import MAX_SIDE, Image

MAX_PAGES = 10_000
_STAMP_CHARS = 40
"""A scan may carry this much real text, such as a page number or the scanner's name."""
_SCAN_SHARE = 0.5

Scan = Callable[[], Image]


class Pages(NamedTuple):
    parts: list[str | Scan]
    """One for each page, a blank one too."""
    illustrated: int
    """How many of the text pages also hold a picture."""


def read_pages(data: bytes, name: str) -> Pages:
    parts: list[str | Scan] = []
    illustrated = 0
    try:
        with closing(pypdfium2.PdfDocument(data)) as document:
            if len(document) > MAX_PAGES:
                raise OamError("invalid_input", f"{name}: it has more than {MAX_PAGES} pages")
            for index, page in enumerate(document):
                with closing(page):
                    text, covered = _text(page), _covered_share(page)
                    is_blank = not (text or any(True for _ in page.get_objects()))
                if not is_blank and (
                    not text or (len(text) < _STAMP_CHARS and covered > _SCAN_SHARE)
                ):
                    parts.append(functools.partial(_rendered, data, index))
                else:
                    parts.append(text)
                    illustrated += covered > 0
    except pypdfium2.PdfiumError as error:
        is_locked = error.err_code == raw.FPDF_ERR_PASSWORD
        problem = "it needs a password" if is_locked else "the PDF is damaged"
        raise OamError("invalid_input", f"{name}: {problem}") from None
    return Pages(parts, illustrated)


def _text(page: Any) -> str:
    text: str = page.get_textpage().get_text_bounded()
    # PDFium marks a hyphen at the end of a line with one of these.
    return text.translate({0x02: None, 0xFFFE: None, 0x0D: None, 0: None}).strip()


def _covered_share(page: Any) -> float:
    bounds = (picture.get_bounds() for picture in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    area = sum((right - left) * (top - bottom) for left, bottom, right, top in bounds)
    return float(area / max(page.get_width() * page.get_height(), 1))


def _rendered(data: bytes, index: int) -> Image:
    with closing(pypdfium2.PdfDocument(data)) as document:
        page = document[index]
        return Image.from_picture(page.render(MAX_SIDE / max(*page.get_size(), 1)).to_pil())
