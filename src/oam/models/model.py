"""What every back end does: one steered step."""

from collections.abc import AsyncGenerator, Sequence
from typing import Protocol

from msgspec import Struct

from oam.core.calls import ToolCall
from oam.core.errors import CutOff
from oam.core.events import Usage
from oam.formats.step import Step

DEFAULT_CONTEXT_SIZE = 8192


class ModelInfo(Struct, frozen=True):
    name: str
    """The model that really answers."""
    context_size: int
    languages: tuple[str, ...] = ()


class StepEnd(Struct, frozen=True):
    calls: Sequence[ToolCall] = ()
    usage: Usage = Usage()
    cut_off: bool = False
    """The token limit ended the step inside prose or a structured answer."""


class Model(Protocol):
    info: ModelInfo

    def step(self, step: Step) -> AsyncGenerator[str | StepEnd, None]:
        """Run one inference: pieces of the answer, then a `StepEnd`.

        Closing the stream stops it and frees its slot. A call that is cut off raises `CutOff`.
        """

    async def fits(self, step: Step, limit_tokens: int) -> bool:
        """Whether the step's input takes no more than this."""

    async def persist(self, *, conversation: bool) -> None:
        """Keep the last step's instructions and tools, or all of it, ready for another process.

        Nothing that a model is sent reaches the disk unless this is called.
        """

    def close(self) -> None: ...


def cut_off_error(what: str, step: Step, output_tokens: int) -> CutOff:
    if step.max_tokens and output_tokens >= step.max_tokens:
        limit = f"the limit of {step.max_tokens:,} tokens"
        return CutOff("generation_failed", f"{what} was cut off at {limit}; allow more tokens")
    return CutOff("context_size_exceeded", f"{what} was cut off because the context window is full")
