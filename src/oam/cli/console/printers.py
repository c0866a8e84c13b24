"""The three forms in which a turn is printed: text, one JSON object, and JSON lines."""

import sys
from collections.abc import Sequence
from typing import Any

from oam.cli.console.terminal import is_terminal, note, write
from oam.core.errors import OamError
from oam.core.events import (
    Completed,
    GuardIntervened,
    ModelStep,
    Partial,
    Paused,
    Progress,
    Text,
    Thought,
    ToolCallCompleted,
    ToolCallStarted,
)
from oam.core.json import JSON, JSONObject, dumps, indented, loads, spaced
from oam.tools.mcp.toolset import McpTools
from oam.wire.results import completed_json, error_json, paused_json, progress_json

_PREVIEW_CHARS = 200
_COUNTED = {"prompt": "prompt", "system": "system", "tools": "mcp_tool"}
_TRUNCATED = "the answer was cut off at the token limit"


class Printer:
    """Prints `--json`. Until the turn has succeeded, stderr is kept for the one error object."""

    def __init__(self, *, verbose: bool) -> None:
        self._verbose = verbose
        self._warnings: list[str] = []
        self._notices: list[str] = []
        self._is_mid_thought = False

    def say(self, text: str, kind: str = "") -> None:
        note(f"{kind}: {text}" if kind else text)

    def connected(self, mcp: McpTools) -> None:
        for warning in mcp.warnings:
            self.notice(warning)

    def asked(self, line: str) -> None:
        """A chat's next prompt."""

    def counted(self, report: JSONObject) -> None:
        write(dumps(report))
        self.flush_notices()

    def end_line(self) -> None:
        """Something else is about to be printed."""

    def make_room(self) -> None:
        """stderr is about to be written to, and may share a screen with the answer."""
        self._end_thought()
        if is_terminal(sys.stdout):
            self.end_line()

    def flush_notices(self) -> None:
        while self._notices:
            self.say(self._notices.pop(0), "Note")

    def warn(self, warnings: Sequence[str]) -> None:
        """Advice on the tools or the schema."""
        self._warnings += warnings

    def notice(self, text: str) -> None:
        """Something that the user must not miss."""
        self._warnings.append(text)
        self._notices.append(text)

    def progress(self, event: Progress) -> None:
        if self._verbose:
            self._trace(event)

    def fail(self, error: OamError) -> None:
        """The error itself is reported by the caller."""
        self._end_thought()

    def finish(self, outcome: Completed[Any] | Paused, **more: str) -> None:
        self._end_thought()
        document = paused_json(outcome) if isinstance(outcome, Paused) else completed_json(outcome)
        document |= more
        document |= {"warnings": self._warnings} if self._warnings else {}
        self._print(outcome, document)
        if isinstance(outcome, Completed):
            if outcome.truncated:
                self._notices.append(_TRUNCATED)
            if hidden := max(step.trimmed_entries for step in outcome.steps):
                self._notices.append(f"{hidden} old entries were hidden to fit the context window")
            if by_name := max(len(step.tools_shown_by_name) for step in outcome.steps):
                self._notices.append(f"{by_name} tools were shown by name alone to fit the window")
        self.flush_notices()
        if self._verbose:
            usage = outcome.usage
            cached = f"{usage.cached_input_tokens} cached"
            note(f"Tokens: {usage.input_tokens} in ({cached}), {usage.output_tokens} out")

    def _print(self, outcome: Completed[Any] | Paused, document: JSONObject) -> None:
        write(dumps(document))

    def _end_thought(self) -> None:
        if self._is_mid_thought:
            self._is_mid_thought = False
            note("")

    def _trace(self, event: Progress) -> None:
        if not isinstance(event, Thought):
            self._end_thought()
        match event:
            case Thought(delta=delta):
                note(delta if self._is_mid_thought else f"Thinking: {delta.lstrip()}", end="")
                self._is_mid_thought = True
            case ModelStep(step=step):
                tools = f": {', '.join(step.enabled_tools)}" if step.enabled_tools else ""
                note(f"Step {step.index} (tools {step.tool_calling_mode}{tools})")
            case GuardIntervened(intervention=intervention):
                note(f"! {intervention.summary}: {preview(intervention.reason)}")
                for call in intervention.calls:
                    note(f"  not run: {call.name} {preview(call.arguments)}")
            case ToolCallStarted(call=call):
                note(f"→ {call.name} {preview(call.arguments)}")
            case ToolCallCompleted(record=record):
                mark = "✗" if record.is_error else "←"
                seconds = f"({record.duration_seconds:g} s)"
                note(f"{mark} {record.call.name} {preview(record.output)} {seconds}")


class EventPrinter(Printer):
    _partial: JSON = None

    def progress(self, event: Progress) -> None:
        super().progress(event)
        if isinstance(event, Partial):
            if event.value == self._partial:
                return
            self._partial = event.value
        write(dumps(progress_json(event)))

    def fail(self, error: OamError) -> None:
        super().fail(error)
        write(dumps({"type": "error"} | error_json(error)))

    def _print(self, outcome: Completed[Any] | Paused, document: JSONObject) -> None:
        if isinstance(outcome, Paused):
            write(dumps({"type": "tool_calls"} | document))
        else:
            write(dumps({"type": "completed", "response": document}))


class TextPrinter(Printer):
    def __init__(self, *, verbose: bool, streams: bool = True, shows_calls: bool = False) -> None:
        super().__init__(verbose=verbose)
        self.streams = streams
        self._is_watched = verbose or is_terminal(sys.stderr)
        self._shows_calls = shows_calls or self._is_watched
        self._printed = ""
        self._is_mid_line = False

    def warn(self, warnings: Sequence[str]) -> None:
        super().warn(warnings)
        for warning in warnings if self._is_watched else ():
            self.say(warning, "Warning")

    def notice(self, text: str) -> None:
        super().notice(text)
        self.make_room()
        self.flush_notices()

    def connected(self, mcp: McpTools) -> None:
        super().connected(mcp)
        for line in mcp.summary if self._shows_calls else ():
            self.say(line, "mcp")

    def counted(self, report: JSONObject) -> None:
        verdict = "fits" if report["fits"] else "over budget"
        write(f"{report['total']}/{report['budget']} tokens ({verdict})")
        parts = [(name, report[f"{key}_tokens"]) for name, key in _COUNTED.items()]
        parts += [(file["path"], file["tokens"]) for file in report["file_tokens"]]
        self.say(", ".join(f"{name}: {count}" for name, count in parts))

    def progress(self, event: Progress) -> None:
        if isinstance(event, Text):
            self._end_thought()
            if self.streams:
                self._show(event.text)
        elif self._verbose or (self._shows_calls and not isinstance(event, ModelStep)):
            if not (isinstance(event, Thought) and self._is_mid_thought):
                self.make_room()
            self._trace(event)

    def fail(self, error: OamError) -> None:
        super().fail(error)
        self.end_line()

    def _print(self, outcome: Completed[Any] | Paused, document: JSONObject) -> None:
        if isinstance(outcome, Paused):
            self.end_line()
            write(dumps(document))
        else:
            self._show(indented(loads(outcome.text)) if outcome.structured else outcome.text)
            self.end_line()

    def _show(self, text: str) -> None:
        if not text.startswith(self._printed):  # what is printed cannot be taken back
            self.end_line()
            self.say("the model failed part-way; its answer starts again", "Note")
            self._printed = ""
        if fresh := text.removeprefix(self._printed):
            write(fresh, end="")
            self._printed, self._is_mid_line = text, not fresh.endswith("\n")

    def end_line(self) -> None:
        if self._is_mid_line:
            self._is_mid_line = False
            write("")


def preview(value: object) -> str:
    text = " ".join((value if isinstance(value, str) else spaced(value)).split())
    return text if len(text) <= _PREVIEW_CHARS else text[:_PREVIEW_CHARS] + "…"
