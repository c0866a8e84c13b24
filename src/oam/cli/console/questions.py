"""Questions for the person at the terminal, also while standard input is a pipe."""

import asyncio
import os
import sys
import termios
from contextlib import suppress

from oam.cli.console.terminal import is_terminal, note
from oam.core.errors import OamError
from oam.tools.mcp.variables import Input

_LINE_BYTES = 2**16
_LOCAL_FLAGS = 3
_ENTER = (b"\n", b"\r")


def is_attended() -> bool:
    """Whether a question would be seen, and could be answered."""
    if not is_terminal(sys.stderr):
        return False
    with suppress(OSError):  # not the terminal that controls this process
        return os.tcgetpgrp(_keyboard()) == os.getpgrp()  # a background job would be stopped
    return True


async def typed_answer(question: str) -> str:
    """Raises `EOFError` if none comes. What was typed before the question does not answer it."""
    keyboard, loop, has_line = _keyboard(), asyncio.get_running_loop(), asyncio.Event()
    line = b""
    with suppress(OSError, termios.error):
        termios.tcflush(keyboard, termios.TCIFLUSH)
        note(question, end="")
        loop.add_reader(keyboard, has_line.set)  # a blocking read would hold off Ctrl-C
        try:
            await has_line.wait()
            line = os.read(keyboard, _LINE_BYTES)
        finally:
            loop.remove_reader(keyboard)
            note("", end="" if line.endswith(_ENTER) else "\n")
    if not line.endswith(_ENTER):
        raise EOFError
    return line.decode(errors="replace").strip()


def typed_input(wanted: Input) -> str:
    """For an MCP config's `${input:…}`."""
    default = f" [{wanted.default}]" if wanted.default and not wanted.password else ""
    question = f"{' '.join(wanted.description.split()) or wanted.id}{default}: "
    settings = termios.tcgetattr(_keyboard())
    try:
        if wanted.password:
            unechoed = [*settings]
            unechoed[_LOCAL_FLAGS] = settings[_LOCAL_FLAGS] & ~termios.ECHO | termios.ECHONL
            termios.tcsetattr(_keyboard(), termios.TCSANOW, unechoed)
        return asyncio.run(typed_answer(question)) or wanted.default or ""
    except EOFError:
        raise OamError("usage", f"no value was given for the input {wanted.id!r}") from None
    finally:
        termios.tcsetattr(_keyboard(), termios.TCSANOW, settings)


def _keyboard() -> int:
    """A terminal is open for reading too, where it is only stderr."""
    return (sys.stdin if is_terminal(sys.stdin) else sys.stderr).fileno()
