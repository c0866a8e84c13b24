"""Reading users' files, and writing ours so that a crash never leaves half of one."""

import io
import json
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from oam.core.errors import OamError
from oam.core.json import JSON, loads

MAX_INPUT_BYTES = 64 * 2**20
STDIN = "-"
_QUOTED_CHARS = 12


def source_name(path: str | Path) -> str:
    return "standard input" if path == STDIN else str(path)


def read_json(path: str | Path) -> JSON:
    """Parse a JSON file; `-` is standard input."""
    return parse_json(read_bytes(path), source_name(path))


def parse_json(data: str | bytes, source: str) -> JSON:
    try:
        return loads(data)
    except ValueError as error:
        problem = str(error)
        if isinstance(error, json.JSONDecodeError):
            found = error.doc[error.pos :].partition("\n")[0][:_QUOTED_CHARS]
            problem += f", at {found!r}" if found else ", where the text ends"
            problem = problem if error.doc.strip() else "it is empty"
        raise OamError("invalid_input", f"{source}: not valid JSON: {problem}") from None


def read_text(path: str | Path) -> str:
    """Read UTF-8 text, or UTF-16 with its byte-order mark; `-` is standard input."""
    data = read_bytes(path)
    try:
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        problem = f"byte {error.start} is not valid {error.encoding.upper()}"
        raise OamError(
            "invalid_input", f"{source_name(path)}: {problem}; convert the text to UTF-8"
        ) from None


def read_bytes(path: str | Path) -> bytes:
    name = source_name(path)
    try:
        if path == STDIN:
            data = sys.stdin.buffer.read(MAX_INPUT_BYTES + 1) if sys.stdin else b""
        else:
            with Path(path).open("rb") as file:
                data = file.read(MAX_INPUT_BYTES + 1)
    except OSError as error:
        raise OamError("invalid_input", f"{name}: cannot be read: {error.strerror}") from None
    if len(data) > MAX_INPUT_BYTES:
        raise OamError("invalid_input", f"{name}: larger than {MAX_INPUT_BYTES >> 20} MiB")
    return data


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Write a file with mode 0600 that takes the place of `path` only once it is whole."""
    path = path.resolve()  # write through a symbolic link, not over it
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".oam-{os.urandom(6).hex()}.part")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            yield file
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def private_folder(path: Path) -> Path:
    """Create `path` if need be, for its owner alone."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path
