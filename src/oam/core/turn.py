"""A turn as plain data, so that one process can pause it and another go on with it."""

from typing import Annotated

from msgspec import Meta, Struct

from oam.core.calls import ToolCall, ToolOutput, ToolRecord
from oam.core.events import StepRecord, Usage
from oam.core.guard_names import GuardName
from oam.core.sampling import Sampling
from oam.core.strategy import Strategy
from oam.core.thinking import budget_of
from oam.core.transcript import Entry

Count = Annotated[int, Meta(ge=0)]
Positive = Annotated[int, Meta(ge=1)]
Penalty = Annotated[float, Meta(ge=-2, le=2)]
Bias = Annotated[float, Meta(ge=-100, le=100)]
CHOICES = ("auto", "none", "required", "explicit")


class Options(Struct, frozen=True, kw_only=True, rename="camel", omit_defaults=True):
    tool_choice: str = "auto"
    """One of `CHOICES`, or a tool's name."""
    enabled_tools: tuple[str, ...] | None = None
    """The only tools that may be called; None for all."""
    forced_tools: tuple[str, ...] | None = None
    """With `required`, the only tools that the first step may call."""
    parallel_tool_calls: bool = True
    max_tool_rounds: Count = 4
    max_tool_calls: Count = 12
    max_tokens: Positive | None = None
    """For each step, its thought included."""
    think: bool | Count | None = None
    """A number is the budget of each step's thought. None leaves it to the instructions."""
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    top_k: Positive | None = None
    seed: int | None = None
    presence_penalty: Penalty = 0
    frequency_penalty: Penalty = 0
    logit_bias: tuple[tuple[Count, Bias], ...] = ()
    top_logprobs: Annotated[int, Meta(ge=0, le=20)] | None = None
    """Score each token of the answer, and this many alternatives to it."""
    scores_forced_tokens: bool = True
    """If not, those that a grammar forces take no pass, and count as certain."""
    stop: tuple[Annotated[str, Meta(min_length=1)], ...] = ()
    """Prose ends before the first of these."""
    trim_history: bool = True
    context_strategy: Strategy | None = None
    """Which history is kept when not all fits. None hides old turns, several at a time."""
    context_max_messages: Positive | None = None
    """For `sliding-window`."""
    reserved_response_tokens: Count = 1024
    max_attempts: Positive = 2
    guards: tuple[GuardName, ...] | None = None
    """None for those of the model's profile."""

    @property
    def thought_budget(self) -> int | None:
        return budget_of(self.think)

    @property
    def sampling(self) -> Sampling:
        penalties = self.presence_penalty, self.frequency_penalty
        return Sampling(
            self.temperature, self.top_p, self.top_k, self.seed, *penalties, self.logit_bias
        )


class Round(Struct):
    """One step's calls, in the model's order, and the outputs that have come so far."""

    calls: tuple[ToolCall, ...]
    outputs: dict[str, ToolOutput] = {}

    @property
    def pending(self) -> tuple[ToolCall, ...]:
        return tuple(call for call in self.calls if call.id not in self.outputs)


class Turn(Struct, kw_only=True):
    entries: list[Entry]
    """From the prompt on."""
    options: Options
    prefill: str = ""
    """Words that the answer has begun with. They are in no event, and not in `entries`."""
    rounds_used: int = 0
    calls_used: int = 0
    round: Round | None = None
    """The round that is running, or that the turn is paused in."""
    records: list[ToolRecord] = []
    steps: list[StepRecord] = []
    usage: Usage = Usage()
