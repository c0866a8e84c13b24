"""All the files of a prompt. Whatever a folder holds that the model does not get is reported."""

from collections.abc import Sequence

from msgspec.structs import replace

from oam.attachments.attachment import Attachment, Content, content_of, images_of, read_attachment
from oam.attachments.framing import labels
from oam.core.errors import OamError
from oam.core.files import MAX_INPUT_BYTES
from oam.core.images import check_count
from oam.core.notices import tell
from oam.core.words import first_few

MAX_TEXT_CHARS = 4 * MAX_INPUT_BYTES


def read_attachments(given: Sequence[str]) -> tuple[list[Attachment], list[str]]:
    """Of files, folders and patterns. Also returns what the user must be told."""
    if not given:
        return [], []
    from oam.attachments.paths import list_files

    listing = list_files(given)
    attachments, problems, chars = [], [], 0
    for path, is_named in listing.files:
        try:
            attachment = replace(read_attachment(path), is_named=is_named)
        except OamError as error:
            if is_named:
                raise
            problems.append(error.message)
            continue
        attachments.append(attachment)
        chars += sum(len(part) for part in attachment.parts if isinstance(part, str))
        if chars > MAX_TEXT_CHARS:
            problem = f"the files hold more than {MAX_TEXT_CHARS >> 20} MiB of text"
            raise OamError("invalid_input", f"{path}: with this one, {problem}")
    notices = _left_out(problems, has_others=bool(attachments))
    if listing.passed_over:
        names = first_few(listing.passed_over)
        notices.append(f"left out as hidden, ignored by git or no plain file: {names}")
    return attachments, notices


def contents_of(
    attachments: Sequence[Attachment], *, sees_images: bool, window: int | None
) -> list[Content]:
    """With a `window`, OCR stops once its text cannot fit."""
    contents, problems = [], []
    for attachment, label in zip(attachments, labels([a.name for a in attachments]), strict=True):
        try:
            content = content_of(attachment, sees_images=sees_images, window=window)
        except OamError as error:
            if attachment.is_named or error.code != "invalid_input":
                raise
            problems.append(error.message)
            continue
        contents.append(replace(content, label=label))
    check_count(len(images_of(contents)))
    for content in contents:
        for notice in content.notices:
            tell(notice)
    for notice in _left_out(problems, has_others=bool(contents)):
        tell(notice)
    return contents


def _left_out(problems: Sequence[str], *, has_others: bool) -> list[str]:
    if not problems:
        return []
    listed = first_few([f"({problem})" for problem in problems])
    if not has_others:
        raise OamError("invalid_input", f"none of the files can be read {listed}")
    return [f"left out {len(problems)} file(s) that cannot be read {listed}"]
