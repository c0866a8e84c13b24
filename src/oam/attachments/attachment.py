"""A file, told by its content, and what a given model gets of it."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec import Struct

from oam.attachments import ocr
from oam.core.errors import OamError
from oam.core.files import decode_text, read_bytes, source_name
from oam.core.images import Image, NotAnImage, check_count
from oam.core.json import well_formed
from oam.core.words import paragraphs
from oam.models.estimate import estimated_tokens

_HOPELESS = 1.5
"""So many windows of estimated tokens cannot fit, whatever the tokenizer."""


class Attachment(Struct, frozen=True):
    name: str
    kind: str
    parts: Sequence[str | Callable[[], Image]]
    illustrated_pages: int = 0


class Content(Struct, frozen=True):
    name: str
    text: str
    images: tuple[Image, ...] = ()
    notices: tuple[str, ...] = ()


def read_attachment(path: str, *, is_image: bool = False) -> Attachment:
    data, name = read_bytes(path), source_name(path)
    unreadable = None
    if data.startswith(b"%PDF-") and not is_image:
        from oam.attachments.pdf import read_pages

        return Attachment(name, "pdf", *read_pages(data, name))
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


def content_of(attachment: Attachment, *, sees_images: bool, window: int | None) -> Content:
    """With a `window`, OCR stops once its text cannot fit."""
    name, kind, parts = attachment.name, attachment.kind, attachment.parts
    texts = [part for part in parts if isinstance(part, str)]
    if kind == "text":
        return Content(name, texts[0])
    pictures = [part for part in parts if not isinstance(part, str)]
    header = f"=== {well_formed(Path(name).name)} ({kind}) ===\n"
    notices = []
    if count := attachment.illustrated_pages:
        notices.append(f"{name}: the model gets the text, but not the pictures on {count} page(s)")
    if pictures and sees_images and (kind == "image" or not ocr.is_installed()):
        check_count(len(pictures))
        text = header + paragraphs(*texts) if kind == "pdf" else ""
        return Content(name, text, tuple(picture() for picture in pictures), tuple(notices))
    if pictures:
        texts = _recognized(attachment, window)
        what = "its text was" if kind == "image" else f"{len(pictures)} scanned page(s) were"
        notices.append(f"{name}: the model is not shown the image; {what} read by OCR")
    if not (text := paragraphs(*texts)):
        why = ", and the model cannot see images" * (kind == "image")
        raise OamError("invalid_input", f"{name}: no text was found in it{why}")
    return Content(name, header + "text in image:\n" * (kind == "image") + text, (), tuple(notices))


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
