"""A file, told by its content, and what a given model gets of it."""

import json
import re
from collections.abc import Callable, Sequence
from typing import Literal

from msgspec import Struct

from oam.attachments import ocr
from oam.core.errors import OamError
from oam.core.files import decode_text, read_bytes, source_name
from oam.core.images import Image, NotAnImage, check_count
from oam.core.words import paragraphs
from oam.models.estimate import estimated_tokens

_HOPELESS = 1.5
"""So many windows of estimated tokens cannot fit, whatever the tokenizer."""
_HTML_START = re.compile(
    r"(?:\s|<\?xml[^>]*>|<!--.*?-->)*+<(?:!doctype\s+html|html[\s>])", re.IGNORECASE | re.DOTALL
)
_HEAD_BYTES = 4096
_HTML_ENDINGS = (".html", ".htm", ".xhtml")
_ZIP_START, _WORD_PART = b"PK\x03\x04", b"word/document"
_OLD_OFFICE_START = b"\xd0\xcf\x11\xe0"

Kind = Literal["text", "pdf", "word", "html", "image"]


class Attachment(Struct, frozen=True):
    name: str
    kind: Kind
    parts: Sequence[str | Callable[[], Image]]
    unseen: str = ""
    """What it holds that no model gets."""
    is_named: bool = True
    """By the user. If not, a folder or pattern has brought it along."""


class Content(Struct, frozen=True):
    name: str
    kind: Kind
    text: str
    images: tuple[Image, ...] = ()
    notices: tuple[str, ...] = ()
    page_starts: tuple[int, ...] = ()
    """Where each of a PDF's pages begins in the text."""
    label: str = ""
    """Its name for the model, where that is shorter."""


def read_attachment(path: str, *, is_image: bool = False, keeps_html: bool = False) -> Attachment:
    data, name = read_bytes(path), source_name(path)
    unreadable = None
    if not is_image and (document := _document(data, name, keeps_html)):
        return document
    if not is_image:
        try:
            return Attachment(name, "text", [decode_text(data, name)])
        except OamError as error:
            unreadable = error
    try:
        image = Image.from_bytes(data)
    except ValueError as error:
        if unreadable and isinstance(error, NotAnImage):
            raise unreadable from None
        raise OamError("invalid_input", f"{name}: {error}") from None
    return Attachment(name, "image", [lambda: image])


def _document(data: bytes, name: str, keeps_html: bool) -> Attachment | None:
    """Of the kinds that need a library, which loads only now."""
    if data.startswith(b"%PDF-"):
        from oam.attachments.pdf import read_pages

        parts, count = read_pages(data, name)
        return Attachment(name, "pdf", parts, f"the pictures on {count} page(s)" if count else "")
    if data.startswith(_ZIP_START) and _WORD_PART in data:
        from oam.attachments.word import read_word

        text, count = read_word(data, name)
        return Attachment(name, "word", [text], f"its {count} picture(s)" if count else "")
    if data.startswith(_OLD_OFFICE_START):
        problem = "it is in an old Office format, or needs a password; save it as .docx or PDF"
        raise OamError("invalid_input", f"{name}: {problem}")
    if not keeps_html and _is_html(data, name):
        from oam.attachments.html import read_html

        return Attachment(name, "html", [read_html(data)])
    return None


def _is_html(data: bytes, name: str) -> bool:
    head = data[:_HEAD_BYTES].decode(json.detect_encoding(data), "replace")
    return name.lower().endswith(_HTML_ENDINGS) or _HTML_START.match(head) is not None


def content_of(attachment: Attachment, *, sees_images: bool, window: int | None) -> Content:
    """With a `window`, OCR stops once its text cannot fit."""
    name, kind, parts = attachment.name, attachment.kind, attachment.parts
    texts = [part if isinstance(part, str) else "" for part in parts]
    if kind == "text":
        return Content(name, kind, texts[0])
    pictures = [part for part in parts if not isinstance(part, str)]
    images: tuple[Image, ...] = ()
    notices = []
    if attachment.unseen:
        notices.append(f"{name}: the model gets the text, but not {attachment.unseen}")
    if pictures and sees_images and (kind == "image" or not ocr.is_installed()):
        check_count(len(pictures))
        images = tuple(picture() for picture in pictures)
    elif pictures:
        texts = _recognized(attachment, window)
        what = "its text was" if kind == "image" else f"{len(pictures)} scanned page(s) were"
        notices.append(f"{name}: the model is not shown the image; {what} read by OCR")
    text = paragraphs(*texts)
    if not (text or images):
        why = ", and the model cannot see images" * (kind == "image")
        raise OamError("invalid_input", f"{name}: no text was found in it{why}")
    if text and kind == "image":
        text = f"text in image:\n{text}"
    page_starts = _starts(texts) if kind == "pdf" else ()
    return Content(name, kind, text, images, tuple(notices), page_starts)


def images_of(contents: Sequence[Content]) -> tuple[Image, ...]:
    return tuple(image for content in contents for image in content.images)


def _starts(pages: Sequence[str]) -> tuple[int, ...]:
    """Of each page, once they are joined as paragraphs."""
    starts, offset = [], 0
    for page in pages:
        starts.append(offset)
        offset += len(page) + len("\n\n") if page else 0
    return tuple(starts)


def _recognized(attachment: Attachment, window: int | None) -> list[str]:
    name, parts = attachment.name, attachment.parts
    if not ocr.is_installed():
        raise OamError(
            "invalid_input",
            f"{name}: the model cannot see images; to read the text in them, install oam with its"
            " `ocr` extra",
        )
    texts: list[str] = []
    tokens, unread = sum(estimated_tokens(part) for part in parts if isinstance(part, str)), 0
    for part in parts:
        if not isinstance(part, str):
            if window and tokens > _HOPELESS * window:
                unread += 1
                continue
            part = ocr.recognized(part())
            tokens += estimated_tokens(part)
        texts.append(part)
    if unread:
        raise OamError(
            "context_size_exceeded",
            f"{name}: {len(texts)} of its {len(parts)} pages take about {tokens} tokens, and the"
            f" context window holds {window}",
        )
    return texts
