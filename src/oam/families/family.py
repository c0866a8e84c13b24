"""What a chat template does not tell about its model. The families themselves are in `known`."""

from msgspec import Struct

from oam.core.sampling import Sampling
from oam.families.syntax import CallSyntax

HOW_TO_CALL = "To use a tool, reply with nothing but {example}"
OUR_LISTING = (
    "You have tools. To use one, reply with nothing but\n{example}\nand you will be told its"
    " result. When no tool is needed, reply in plain words.\n\nTools:\n{tools}"
)
OUR_RESULT = "{name} returned: {text}"


class Family(Struct, frozen=True, kw_only=True):
    name: str = ""
    template_marks: tuple[str, ...] = ()
    """A chat template that holds all of these belongs to the family."""
    syntax: CallSyntax | None = None
    """For a template that renders no past calls."""
    other_syntaxes: tuple[CallSyntax, ...] = ()
    """Ways in which the model also writes calls."""
    lead: str = ""
    """Starts the system message when there are tools. It may hold `{example}`, a call."""
    listing: str = OUR_LISTING
    """Ends it, for a template that lists no tools. It holds `{tools}`, and may hold `{example}`."""
    result: str = OUR_RESULT
    """A user's message, for a template that renders no results, or none that stand out."""
    after_results: str = ""
    """A user's message after each round's results. It may hold `{request}`."""
    after_results_nats: float = 0
    """The logit bias on another call after results, for a member without a profile."""
    empty_thought: str = ""
    """Follows the generation prompt, for a template that cannot turn thinking off."""
    prose_sampling: Sampling = Sampling(temperature=0.6, top_p=0.9)
