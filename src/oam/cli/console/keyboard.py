"""Reads lines: with editing and history on a terminal, and plainly from a pipe."""

import functools
import io
import json
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TextIO

from oam.cli.console.terminal import is_terminal, note
from oam.core.errors import OamError
from oam.core.files import MAX_INPUT_BYTES, read_text, replacing

KEPT_LINES = 500
_LINE_BREAK = "\u2028"
"""Stands in the history file for a newline in pasted text."""


def line_reader(history_file: str | None) -> Callable[[str], str]:
    """A function that shows a prompt and returns a line, or raises `EOFError`."""
    if not (is_terminal(sys.stdin) and is_terminal(sys.stderr)):
        return functools.partial(plain_line, _piped())
    from prompt_toolkit import PromptSession
    from prompt_toolkit.history import InMemoryHistory
    from prompt_toolkit.output.vt100 import Vt100_Output

    path = Path(history_file).expanduser() if history_file else None
    output = Vt100_Output.from_pty(sys.stderr, enable_bell=False)
    output.enable_cpr = False  # a terminal that does not answer would hold up every prompt
    earlier = [line.replace(_LINE_BREAK, "\n") for line in _remembered(path)]
    session: PromptSession[str] = PromptSession(history=InMemoryHistory(earlier), output=output)

    def read(prompt: str) -> str:
        line = session.prompt(prompt, handle_sigint=False)  # or it would swallow SIGTERM too
        if path and line.strip():
            _remember(path, line.replace("\n", _LINE_BREAK))
        return line

    return read


def plain_line(stream: TextIO, prompt: str) -> str:
    if stream.closed:
        raise EOFError
    if stream.isatty():
        note(prompt, end="")
    if not (line := stream.readline(MAX_INPUT_BYTES)):
        raise EOFError
    if len(line) == MAX_INPUT_BYTES:
        stream.close()  # the rest of that line must not pass for a new one
        raise OamError(
            "invalid_input", f"standard input: a line is over {MAX_INPUT_BYTES >> 20} MiB"
        )
    return line.removesuffix("\n")


def _piped() -> TextIO:
    if sys.stdin is None:
        return io.StringIO()
    stream = open(0, "rb", closefd=False)  # noqa: SIM115 (it lasts as long as the process)
    start = b"" if stream.isatty() else stream.peek(4)[:4]
    return io.TextIOWrapper(stream, json.detect_encoding(start), errors="replace")


def _remembered(path: Path | None) -> list[str]:
    return [*filter(None, read_text(path).split("\n"))] if path and path.is_file() else []


def _remember(path: Path, line: str) -> None:
    lines = [*_remembered(path), line][-KEPT_LINES:]
    if path.is_file() or not path.exists():  # /dev/null is a usual way to say "keep none"
        with suppress(OSError), replacing(path, durable=False) as file:
            file.write("".join(f"{kept}\n" for kept in lines).encode(errors="replace"))
