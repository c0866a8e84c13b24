"""A request and its reply in no API's dialect, and what a codec does with them."""

from collections.abc import Mapping
from typing import Any, Literal, Protocol

from msgspec import Struct

from oam.agent.trimming import ContextPolicy
from oam.core.calls import ToolCall, ToolRecord
from oam.core.events import Intervention, TokenScore, Usage
from oam.core.json import JSONObject, Place, dumps
from oam.core.transcript import Entry
from oam.core.turn import Options
from oam.schema.schema import Schema
from oam.server.errors import ApiError
from oam.tools.tool import Tool

DEFAULT_MODEL = "system"


class Chat(Struct, frozen=True, kw_only=True):
    model: str
    instructions: str
    entries: list[Entry]
    """With none, the model is only loaded."""
    first_image: Place | None = None
    """In a user's message."""
    without_sight: Mapping[str, Entry | None] = {}
    """By entry id: what a model that cannot see reads where tool results have images."""
    prefill: str = ""
    """A last assistant message. Until `adapted`, `entries` end with it and a prompt to go on."""
    raw_prompts: tuple[str, ...] = ()
    """One for each choice. The model reads it in place of `entries`, with no template."""
    suffix: str = ""
    tools: tuple[Tool, ...]
    options: Options
    schema: Schema[Any] | None = None
    choices: int = 1
    stream: bool = False
    streams_calls: bool = True
    keep_alive_seconds: float | None = None
    """How long the model stays loaded afterwards. None: as long as usual."""
    context: ContextPolicy | None = None
    """None: nothing is trimmed or reserved."""
    warnings: tuple[str, ...] = ()


class Thinking(Struct, frozen=True):
    """More of one choice's thought, in a stream."""

    index: int
    text: str


class More(Struct, frozen=True):
    """More of one choice's text, in a stream."""

    index: int
    text: str
    scores: tuple[TokenScore, ...] = ()


class OpenCall(Struct, frozen=True):
    """A choice's first call so far, in a stream. The `Choice` has it whole, or an error comes."""

    index: int
    call: ToolCall
    """Its last argument is a text that goes on."""

    @property
    def arguments(self) -> str:
        """As JSON that no parser takes for whole."""
        return dumps(self.call.arguments).removesuffix('"}')

    def is_start_of(self, call: ToolCall) -> bool:
        return call.id == self.call.id and dumps(call.arguments).startswith(self.arguments)


class Choice(Struct, frozen=True, kw_only=True):
    """One finished answer. In a stream, its thought and text have come, unless it refuses."""

    index: int
    text: str
    ending: Literal["end", "stop", "calls", "max_tokens", "window", "refusal"]
    thought: str = ""
    calls: tuple[ToolCall, ...] = ()
    stopped_at: str | None = None
    scores: tuple[TokenScore, ...] = ()
    usage: Usage
    records: tuple[ToolRecord, ...] = ()
    """Of the server's own tools. They go to the request log, never to the client."""
    interventions: tuple[Intervention, ...] = ()
    prefill_seconds: float = 0
    decode_seconds: float = 0


class Reply(Struct, frozen=True):
    choices: list[Choice]
    load_seconds: float = 0

    @property
    def usage(self) -> Usage:
        """The prompt counts once, however many choices it led to."""
        first, total = self.choices[0].usage, sum((c.usage for c in self.choices), Usage())
        return Usage(
            first.input_tokens, first.cached_input_tokens, total.output_tokens, total.thought_tokens
        )

    @property
    def interventions(self) -> list[Intervention]:
        return [intervention for choice in self.choices for intervention in choice.interventions]


Output = Thinking | More | OpenCall | Choice
"""What a running completion sends to its stream."""


class Codec(Protocol):
    """Made from a request's body, which it checks. It serves that one request."""

    chat: Chat
    media_type: str
    """Of its stream."""

    def whole(self, reply: Reply) -> JSONObject: ...

    def opening(self) -> str:
        """The stream's first events."""

    def comment(self, text: str) -> str:
        """Something in the stream that a client skips."""

    def events(self, item: Output | Reply | ApiError) -> str:
        """A `Reply` or an `ApiError` ends the stream."""
