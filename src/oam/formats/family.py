"""What may differ between model families. The families themselves are in `families`."""

from collections.abc import Callable, Mapping, Sequence

from msgspec import Struct

from oam.core.calls import ToolCall
from oam.core.json import spaced
from oam.core.sampling import Sampling
from oam.tools.tool import Tool


class CallSyntax(Struct, frozen=True):
    """A round's calls are JSON objects: `opens`, call, `separator`, call, …, `closes`."""

    opens: str
    closes: str
    separator: str | None
    """None if the family makes one call at a time."""
    arguments_key: str = "arguments"

    def body(self, call: ToolCall) -> str:
        return spaced({"name": call.name, self.arguments_key: call.arguments})


class Wording(Struct, frozen=True, kw_only=True):
    """Our own words, for a model whose template does not present tools itself."""

    list_tools: Callable[[Sequence[Tool]], str]
    lead: str
    """The start of the system message. The user's instructions follow it, and then `tools`."""
    tools: str
    """Holds `{tools}`."""
    result: str
    """Holds `{name}` and `{text}`."""
    after_results: str
    after_rounds: str = ""
    """In place of `after_results`, after more than one round."""
    unfinished: str = ""
    """In place of `after_results`, while a tool is still awaited."""


class Leanings(Struct, frozen=True):
    """Nats added to the logit of the token that starts a call, when prose may start instead."""

    explicit: float = 3
    after_results: float = 0
    """For each round so far."""
    unfinished: float = 0
    """In place of `after_results`, while a tool is still awaited."""
    named: float = 0
    """Not for the marker but for the first call's tool, if the request holds all of its name."""
    first_listed: float = 0
    """Likewise, for the tool that is listed first."""


class Family(Struct, frozen=True, kw_only=True):
    name: str
    template_marks: tuple[str, ...] = ()
    """A chat template that holds all of these belongs to the family…"""
    template_lacks: tuple[str, ...] = ()
    """…unless it holds one of these."""
    syntax: CallSyntax
    wording: Wording | None = None
    """None: the model's own template presents tools, calls and results."""
    leanings: Leanings = Leanings()
    needs_review: bool = False
    """Its calls are held against the conversation's words: see `review` and `chains`."""
    readouts: Mapping[int, str] = {}
    """The files in `readouts/`, by the parameter count of the model that each was fitted to."""
    prose_sampling: Sampling
