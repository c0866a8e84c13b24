"""Lets a person play an external tool."""

import functools
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from oam.cli.console.keyboard import plain_line
from oam.cli.console.terminal import is_terminal, note
from oam.cli.talking.respond_input import given_output
from oam.core.calls import ToolCall, ToolOutput
from oam.core.errors import OamError
from oam.core.json import spaced


def ask_at_the_terminal(calls: Sequence[ToolCall]) -> dict[str, ToolOutput] | None:
    """None if there is no terminal to ask at, or its input ends."""
    try:
        if is_terminal(sys.stdin):
            return ask_for_outputs(calls, functools.partial(plain_line, sys.stdin))
        if is_terminal(sys.stderr):  # the prompt was piped in
            with Path("/dev/tty").open(errors="replace") as keyboard:
                return ask_for_outputs(calls, functools.partial(plain_line, keyboard))
    except EOFError, OSError:
        note("")
    return None


def ask_for_outputs(calls: Sequence[ToolCall], read: Callable[[str], str]) -> dict[str, ToolOutput]:
    return {call.id: _ask(call, read) for call in calls}


def _ask(call: ToolCall, read: Callable[[str], str]) -> ToolOutput:
    note(f"Output of {call.name} {spaced(call.arguments)} (text, @file, or !message for an error)")
    while True:
        line = read("> ")
        try:
            return (
                ToolOutput.error(line[1:].strip()) if line.startswith("!") else given_output(line)
            )
        except OamError as error:
            note(error.message)
