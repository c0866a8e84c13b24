"""Shows a call to the person at the terminal, and asks whether it may run."""

import re
from collections.abc import Callable

from oam.cli.console.questions import is_attended, typed_answer
from oam.cli.console.terminal import note
from oam.core.calls import ToolCall
from oam.core.json import spaced
from oam.tools.approval import allowed_by_flag_only, declined
from oam.tools.tool import Tool

_CHOICES = "y = yes, a = always in this run, n [reason] = no"
_NO = re.compile(r"no?(?:[\s,:]+(.*))?", re.IGNORECASE)


class TerminalGate:
    """`make_room` ends a line of the answer that is still open."""

    def __init__(self, make_room: Callable[[], None]) -> None:
        self._make_room = make_room
        self._always: set[str] = set()

    async def __call__(self, tool: Tool, call: ToolCall) -> str | None:
        if tool.name in self._always:
            return None
        if not is_attended():
            return await allowed_by_flag_only(tool, call)
        self._make_room()
        note(f"The model wants to call {tool.name}" + (":" if call.arguments else "."))
        for name, value in call.arguments.items():
            note(_visible(f"  {name}: {spaced(value)}"))
        while True:
            try:
                answer = await typed_answer(f"Run {tool.name}? {_CHOICES}: ")
            except EOFError:
                return declined("")
            if answer.lower() in ("a", "always"):
                self._always.add(tool.name)
                return None
            if answer.lower() in ("y", "yes"):
                return None
            if no := _NO.fullmatch(answer):
                return declined(no[1] or "")


def _visible(text: str) -> str:
    """No character may hide or reorder a part of what is approved."""
    return "".join(c if c.isprintable() else f"\\u{ord(c):04x}" for c in text)
