"""Lets the person at the terminal play an external tool."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from oam.cli.respond_input import given_output
from oam.cli.terminal import is_terminal, note
from oam.core.calls import ToolCall, ToolOutput
from oam.core.errors import OamError
from oam.core.json import spaced


def ask_for_outputs(calls: Sequence[ToolCall]) -> dict[str, ToolOutput] | None:
    """None if there is no terminal to ask at, or its input ends."""
    try:
        if is_terminal(sys.stdin):
            return {call.id: _ask(call, sys.stdin) for call in calls}
        if is_terminal(sys.stderr):  # the prompt was piped in
            with Path("/dev/tty").open(errors="replace") as keyboard:
                return {call.id: _ask(call, keyboard) for call in calls}
    except (EOFError, OSError):
        note("")
    return None


def _ask(call: ToolCall, keyboard: TextIO) -> ToolOutput:
    note(f"Output of {call.name} {spaced(call.arguments)} (text, @file, or !message for an error)")
    while True:
        note("> ", end="")
        if not (line := keyboard.readline()):
            raise EOFError
        line = line.removesuffix("\n")
        try:
            return (
                ToolOutput.error(line[1:].strip()) if line.startswith("!") else given_output(line)
            )
        except OamError as error:
            note(error.message)
