"""What a guard is shown, and what it may answer."""

from collections.abc import Awaitable, Callable
from typing import Literal

from msgspec import Struct

from oam.agent.guards.questions import Questions
from oam.core.calls import ToolCall
from oam.families.step import Step


class Proposal(Struct, frozen=True, kw_only=True):
    step: Step
    """With the conversation alone, and no objection."""
    calls: tuple[ToolCall, ...]
    """Empty if the model has begun to answer in words. Nothing of that has been sent yet."""
    allows_several: bool
    questions: Questions


class Verdict(Struct, frozen=True):
    action: Literal["putOff", "handedBack", "failed"]
    reason: str
    """For the model, if the step is handed back."""
    put_off: tuple[ToolCall, ...] = ()
    suggests_a_call: bool = False


Guard = Callable[[Proposal], Awaitable[Verdict | None]]
"""None accepts the step."""
