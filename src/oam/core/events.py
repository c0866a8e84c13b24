"""What a running turn reports, and the two ways in which it ends."""

from typing import Any, Literal

from msgspec import Struct

from oam.core.calls import ToolCall, ToolRecord
from oam.core.json import JSON

ToolCallingMode = Literal["allowed", "required", "disallowed"]


class Usage(Struct, frozen=True):
    input_tokens: int = 0
    cached_input_tokens: int = 0
    output_tokens: int = 0
    thought_tokens: int = 0
    """Those of the output that were spent on thinking."""

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.input_tokens + other.input_tokens,
            self.cached_input_tokens + other.cached_input_tokens,
            self.output_tokens + other.output_tokens,
            self.thought_tokens + other.thought_tokens,
        )


class TokenScore(Struct, frozen=True):
    """A token's log-probability under the model alone, before any grammar or sampling."""

    data: bytes
    logprob: float
    alternatives: tuple[TokenScore, ...] = ()


class Intervention(Struct, frozen=True):
    """What a guard did about a proposed step. `calls` have not run; an answer has none."""

    guard: str
    action: Literal["putOff", "handedBack", "failed"]
    reason: str
    calls: tuple[ToolCall, ...]

    @property
    def summary(self) -> str:
        """It holds nothing that a user or the model wrote."""
        return f"guard {self.guard} {self.action}"


class StepRecord(Struct, frozen=True, rename="camel", omit_defaults=True):
    """How one inference was steered."""

    index: int
    completed_tool_rounds: int
    tool_calling_mode: ToolCallingMode
    enabled_tools: tuple[str, ...]
    trimmed_entries: int
    tools_shown_by_name: tuple[str, ...] = ()
    interventions: tuple[Intervention, ...] = ()


class ModelStep(Struct, frozen=True, tag="modelStep"):
    """An inference is about to run."""

    step: StepRecord


class GuardIntervened(Struct, frozen=True, tag="guardIntervened"):
    intervention: Intervention


class Thought(Struct, frozen=True, tag="thought"):
    """More of what the model thinks before it calls or answers."""

    delta: str


class Text(Struct, frozen=True):
    """More of the answer. With `is_reset`, `delta` replaces all that came before."""

    delta: str
    text: str
    is_reset: bool = False
    scores: tuple[TokenScore, ...] = ()


class Partial(Struct, frozen=True):
    """The structured answer so far, not yet validated, and the JSON text that it just gained."""

    value: JSON
    delta: str
    scores: tuple[TokenScore, ...] = ()


class ToolCallStarted(Struct, frozen=True, tag="toolCallStarted"):
    call: ToolCall
    execution: Literal["local", "client"]


class ToolCallCompleted(Struct, frozen=True, tag="toolCallCompleted"):
    record: ToolRecord


class Completed[T](Struct, frozen=True, kw_only=True):
    """The turn's answer. With a schema, `value` is the answer and `text` its compact JSON."""

    text: str
    value: T
    structured: bool
    truncated: bool
    stopped_at: str | None = None
    """The stop string that ended the answer."""
    tool_calls: tuple[ToolRecord, ...]
    steps: tuple[StepRecord, ...]
    usage: Usage
    thought: str = ""
    """Of each step since the turn began or was resumed. No transcript keeps it."""


class Paused(Struct, frozen=True, kw_only=True):
    """The turn waits for the outputs of `calls`. `text` is what the model has said so far."""

    calls: tuple[ToolCall, ...]
    text: str
    usage: Usage
    thought: str = ""


Progress = (
    ModelStep | GuardIntervened | Thought | Text | Partial | ToolCallStarted | ToolCallCompleted
)
Event = Progress | Completed[Any] | Paused
