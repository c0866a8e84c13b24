"""The input of one inference."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct

from oam.core.events import ToolCallingMode
from oam.core.sampling import Sampling
from oam.core.transcript import Entry
from oam.schema.schema import Schema
from oam.tools.tool import Tool, name_only

Advice = Literal["call", "answer", "either"]
"""What a guard would have the model do next."""


class Objection(Struct, frozen=True):
    """Why a guard handed a step back. The model reads it once, and no transcript keeps it."""

    guard: str
    reason: str
    advice: Advice


class Raw(Struct, frozen=True):
    """A prompt that no template is put around. Its writer means the special tokens in it."""

    text: str
    suffix: str = ""
    """With one, the model fills in what stands between the two."""


class Step(Struct, frozen=True, kw_only=True):
    instructions: str = ""
    entries: Sequence[Entry]
    prefill: str = ""
    """The reply goes on from these words. Not with a schema, a forced call or a thought."""
    raw: Raw | None = None
    """A model that takes a prefill reads this alone. Not with tools or a thought."""
    tools: Sequence[Tool] = ()
    """The turn's tools. They stay the same through a turn, and so does a cached prompt."""
    by_name: frozenset[str] = frozenset()
    """Those for which the window has room for no more than the name."""
    enabled: Sequence[Tool] = ()
    """Those that this step may call."""
    mode: ToolCallingMode = "disallowed"
    may_decline: bool = False
    """With `required`: calling `respond_directly` will do."""
    max_calls: int = 1
    schema: Schema[Any] | None = None
    """Binds the answer, not the calls."""
    rejection: str | None = None
    """Why the previous attempt's answer was not accepted."""
    objections: tuple[Objection, ...] = ()
    """To the earlier attempts at this step, the latest last."""
    is_aside: bool = False
    """A guard's question, and no part of the conversation. Only its last prompt ever varies."""
    sampling: Sampling = Sampling()
    max_tokens: int | None = None
    """The thought's and the reply's together."""
    thought_budget: int | None = None
    """In tokens. With None, a model thinks only if the instructions hold its own switch."""
    top_logprobs: int | None = None
    scores_forced_tokens: bool = True
    reports_open_call: bool = False
    """A back end that can, tells of a long call while it is written."""

    def shown(self, tools: Sequence[Tool]) -> list[Tool]:
        """As the prompt presents them."""
        return [name_only(tool.name) if tool.name in self.by_name else tool for tool in tools]
