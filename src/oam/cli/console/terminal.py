"""Writing to stdout and stderr. On a terminal, text never acts as a control sequence."""

import re
import sys
from typing import TextIO

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


class OutputClosed(Exception):
    """Whoever read stdout has gone."""


def is_terminal(stream: TextIO | None) -> bool:
    return stream is not None and stream.isatty()


def write(text: str, end: str = "\n") -> None:
    try:
        _put(sys.stdout, text + end)
    except BrokenPipeError:
        raise OutputClosed from None


def note(text: str, end: str = "\n") -> None:
    _put(sys.stderr, text + end)


def _put(stream: TextIO | None, text: str) -> None:
    if stream is None:
        return
    if stream.isatty():
        text = _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text.replace("\r\n", "\n"))
    stream.write(text)
    stream.flush()
