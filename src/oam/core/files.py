"""Reading users' files, and writing ours so that a crash never leaves half of one."""

import errno
import fcntl
import io
import json
import os
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

from oam.core.errors import OamError
from oam.core.json import JSON, MAX_DEPTH, loads

MAX_INPUT_BYTES = 64 * 2**20
MAX_SAVED_BYTES = 2**30
STDIN = "-"
_QUOTED_CHARS = 12
_PART_BYTES = 2**20
_UNLOCKED_SECONDS = 60


def source_name(path: str | Path) -> str:
    return "standard input" if path == STDIN else str(path)


def read_json(path: str | Path) -> JSON:
    """Parse a JSON file; `-` is standard input."""
    return parse_json(read_bytes(path), source_name(path))


def read_saved(path: str | Path) -> JSON:
    """A file of ours may gather many inputs, and wraps each in a few more levels."""
    return parse_json(read_bytes(path, MAX_SAVED_BYTES), source_name(path), 2 * MAX_DEPTH)


def parse_json(data: str | bytes, source: str, levels: int = MAX_DEPTH) -> JSON:
    try:
        return loads(data, levels=levels)
    except ValueError as error:
        problem = str(error)
        if isinstance(error, json.JSONDecodeError):
            found = error.doc[error.pos :].partition("\n")[0][:_QUOTED_CHARS]
            problem += f", at {found!r}" if found else ", where the text ends"
            problem = problem if error.doc.strip() else "it is empty"
        raise OamError("invalid_input", f"{source}: not valid JSON: {problem}") from None


def read_text(path: str | Path) -> str:
    """Read UTF-8 text, or UTF-16 with its byte-order mark; `-` is standard input."""
    return decode_text(read_bytes(path), source_name(path))


def decode_text(data: bytes, source: str) -> str:
    try:
        text = io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data)).read()
    except UnicodeDecodeError as error:
        if b"\0" not in data:
            problem = f"byte {error.start} is not valid {error.encoding.upper()}"
            raise OamError(
                "invalid_input", f"{source}: {problem}; convert the text to UTF-8"
            ) from None
        text = "\0"
    if "\0" in text:
        raise OamError("invalid_input", f"{source}: it holds binary data, not text")
    return text


def read_bytes(path: str | Path, limit_bytes: int = MAX_INPUT_BYTES) -> bytes:
    name, data = source_name(path), bytearray()
    if path == STDIN and sys.stdin is None:
        return b""
    try:
        with nullcontext(sys.stdin.buffer) if path == STDIN else Path(path).open("rb") as file:
            is_too_large = os.fstat(file.fileno()).st_size > limit_bytes
            while not is_too_large and (part := file.read(_PART_BYTES)):
                data += part
                is_too_large = len(data) > limit_bytes
    except OSError as error:
        raise OamError("invalid_input", f"{name}: cannot be read: {error.strerror}") from None
    if is_too_large:
        raise OamError("invalid_input", f"{name}: larger than {limit_bytes >> 20} MiB")
    return bytes(data)


def check_writable(path: Path) -> None:
    """Raises `OSError` unless `replacing` may put a file there. A rename alone would not ask."""
    try:
        status = path.stat()
    except FileNotFoundError:
        pass
    else:
        if not stat.S_ISREG(status.st_mode):
            raise OSError(errno.EINVAL, "it is not a regular file", str(path))
        if not (status.st_mode & 0o222 and os.access(path, os.W_OK)):
            raise OSError(errno.EACCES, "it is read-only", str(path))
    folder = next(parent for parent in path.resolve().parents if parent.exists())
    if not os.access(folder, os.W_OK | os.X_OK):
        raise OSError(errno.EACCES, f"{folder} is not a writable folder", str(path))


def is_own_output(path: Path) -> bool:
    """Whether the process has it open for writing, as it has the file behind /dev/stdout."""
    for entry in Path("/dev/fd").glob("*"):
        with suppress(OSError):
            descriptor = int(entry.name)
            is_written = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_RDONLY
            if is_written and os.path.samestat(os.fstat(descriptor), path.stat()):
                return True
    return False


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[BinaryIO]:
    """Write a file with mode 0600 that takes the place of `path` only once it is whole."""
    check_writable(path)
    path = path.resolve()  # write through a symbolic link, not over it
    path.parent.mkdir(parents=True, exist_ok=True)
    _remove_abandoned_drafts(path.parent)
    draft = path.with_name(f".oam-{os.urandom(6).hex()}.part")
    try:
        with os.fdopen(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            with suppress(OSError):  # a file system may have no locks
                fcntl.flock(file, fcntl.LOCK_EX)
            yield file
            file.flush()
            if durable:
                os.fsync(file.fileno())
            draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _remove_abandoned_drafts(folder: Path) -> None:
    """A draft's writer locks it before its first byte, and a killed writer's lock is gone."""
    for draft in filter(Path.is_file, folder.glob(f".oam-{'[0-9a-f]' * 12}.part")):
        with suppress(OSError), draft.open("rb") as file:
            status = os.fstat(file.fileno())
            if status.st_size or status.st_mtime < time.time() - _UNLOCKED_SECONDS:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                draft.unlink()


def private_folder(path: Path) -> Path:
    """Create `path` if need be, for its owner alone."""
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path
