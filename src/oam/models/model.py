"""What every back end does: one step, delivered as the model wrote it."""

from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Literal, Protocol

from msgspec import Struct
from msgspec.structs import replace

from oam.core.calls import ToolCall
from oam.core.errors import CutOff, OamError, Overflow
from oam.core.events import TokenScore, Usage
from oam.core.guard_names import DEFAULT_GUARDS, GuardName
from oam.core.transcript import Entry, Output, Prompt
from oam.families.step import Step
from oam.tools.tool import Tool

DEFAULT_CONTEXT_SIZE = 8192


class ModelInfo(Struct, frozen=True):
    name: str
    """The model that really answers."""
    context_size: int
    languages: tuple[str, ...] = ()
    controls_decoding: bool = False
    """It holds JSON to its schema as it writes, and scores tokens."""
    takes_penalties: bool = False
    takes_logit_bias: bool = False
    takes_prefill: bool = False
    """It can go on with an answer that has been begun for it."""
    sees_images: bool = False
    thinks: bool = False
    """It can think before it replies. A server is taken to, since only it knows."""
    estimates_tokens: bool = False
    """Its counts are too rough to refuse an input by; the step itself does that."""
    parallel_steps: int = 4
    """How many steps it pays to run at once."""
    tool_format: str = ""
    """How a local model is told of tools and writes its calls."""
    weights_digest: str = ""
    """What a local model's profile is filed under."""
    profile: str = ""
    """Where a local model's profile is from: `shipped`, `tuned` or `none`."""
    guards: tuple[GuardName, ...] = DEFAULT_GUARDS
    """Those that have been measured to help it."""

    @property
    def description(self) -> str:
        """Of how a local model is steered."""
        guards = ", ".join(self.guards) or "none"
        return f"Tool format: {self.tool_format}. Profile: {self.profile}. Its guards: {guards}"


class Unavailable(Struct, frozen=True):
    reason: Literal[
        "device_not_eligible", "apple_intelligence_not_enabled", "model_not_ready", "unknown"
    ]
    message: str


class Delta(Struct, frozen=True):
    """More of the answer, or of the thought before it. With neither, a sign of life."""

    text: str
    usage: Usage
    """The step's, so far."""
    scores: tuple[TokenScore, ...] = ()
    thought: str = ""
    open_call: ToolCall | None = None
    """The round's first call so far. Its last argument is a long text that has not ended."""
    is_doubted: bool = False
    """The model was about to call, and speaks since its profile's readout overruled that."""


class StepEnd(Struct, frozen=True):
    calls: Sequence[ToolCall] = ()
    usage: Usage = Usage()
    cut_off: Literal["answer", "call"] | None = None
    """What the token limit fell inside."""
    is_endless: bool = False
    """It was cut off before any limit, because it only went on repeating itself."""
    is_doubted: bool = False
    """It has made its calls although its profile's readout spoke against any."""


class Model(Protocol):
    info: ModelInfo

    def step(self, step: Step) -> AsyncGenerator[Delta | StepEnd]:
        """Run one inference: pieces of the answer, then a `StepEnd`.

        Closing the stream stops it and frees its slot.
        """

    async def count_tokens(self, step: Step) -> int:
        """The size of the step's input. Far past the window, an estimate will do."""

    async def fits(self, step: Step, limit_tokens: int) -> bool:
        """Whether the input is within this limit. True for a model that has no real window."""

    async def persist(self, *, conversation: bool) -> None:
        """Keep the last step's instructions and tools, or all of it, ready for another process.

        Nothing that a model is sent reaches the disk unless this is called.
        """

    def close(self) -> None: ...


class Wrapper:
    """Passes everything on to another model."""

    info: ModelInfo
    _model: Model

    def step(self, step: Step) -> AsyncGenerator[Delta | StepEnd]:
        return self._model.step(step)

    async def count_tokens(self, step: Step) -> int:
        return await self._model.count_tokens(step)

    async def fits(self, step: Step, limit_tokens: int) -> bool:
        return await self._model.fits(step, limit_tokens)

    async def persist(self, *, conversation: bool) -> None:
        await self._model.persist(conversation=conversation)

    def close(self) -> None:
        self._model.close()


def check_can_think(model: Model) -> None:
    if not model.info.thinks:
        raise OamError("invalid_request", f"{model.info.name} is not a model that can think")


async def warm(
    model: Model,
    instructions: str,
    tools: Sequence[Tool],
    thought_budget: int | None = None,
    entries: Sequence[Entry] = (),
) -> None:
    """Have a local model read these now, so that the first real step finds them cached."""
    if model.info.controls_decoding:
        step = Step(
            instructions=instructions,
            entries=entries or [Prompt("Hi")],
            tools=tools,
            max_tokens=2,
            thought_budget=thought_budget,
        )
        async with aclosing(model.step(step)) as items:
            async for _ in items:
                pass


async def prompt_tokens(model: Model, prompt: Prompt) -> int:
    """Without what the template puts around it."""
    whole, frame = [await model.count_tokens(Step(entries=[p])) for p in (prompt, Prompt(""))]
    return whole - frame


def cut_off_error(what: str, step: Step, end: StepEnd) -> CutOff:
    if end.is_endless:
        cause = f"{end.usage.output_tokens} tokens, because the model would never have ended it"
        return CutOff("generation_failed", f"{what} was cut off after {cause}")
    if step.max_tokens and end.usage.output_tokens >= step.max_tokens:
        limit = f"the limit of {step.max_tokens} tokens"
        return CutOff("generation_failed", f"{what} was cut off at {limit}; allow more tokens")
    return CutOff("context_size_exceeded", f"{what} was cut off because the context window is full")


async def overflow_error(model: Model, step: Step, reserved: int = 0) -> OamError:
    """Says what takes the room."""
    size, count = model.info.context_size, await model.count_tokens(step)
    fixed = await model.count_tokens(replace(step, entries=[Prompt("")]))
    shares = f"instructions, tools and schema take {fixed}"
    if any(isinstance(entry, Output) for entry in step.entries):
        emptied = [replace(e, text="") if isinstance(e, Output) else e for e in step.entries]
        shares += (
            f", tool results {count - await model.count_tokens(replace(step, entries=emptied))}"
        )
    about = "about " if count > 2 * size else ""
    message = f"the input takes {about}{count} tokens ({shares}),"
    message += f" and the context window holds {size}"
    message += f", of which {reserved} are kept for the answer" if reserved else ""
    return Overflow(message, count, size - max(reserved, 1))
