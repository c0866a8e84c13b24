"""What the engine is asked, and what it answers."""

from collections.abc import Callable, Mapping, Sequence
from typing import Literal

from msgspec import Struct

from oam.core.events import TokenScore
from oam.core.sampling import GREEDY, Sampling
from oam.engine.pictures import Tile
from oam.engine.runner import Logits

Ending = Literal["whole", "token_limit", "endless"]
LogitBias = Callable[[Logits], None]
"""Changes logits in place."""


class Branch(Struct, frozen=True):
    """One form that the output may take. The model's first tokens choose among the branches."""

    name: str
    grammar: str
    is_json: bool = True
    ends_when_chosen: bool = False
    """Only the choice is wanted, not the text."""
    ends_when_left: bool = False
    """Where it could end, a model that turns to other text has finished it."""


class Request(Struct, frozen=True):
    prompt: Sequence[int]
    branches: Sequence[Branch]
    max_tokens: int
    json_sampling: Sampling = GREEDY
    """For JSON branches, and for the choice between them and prose."""
    prose_sampling: Sampling = GREEDY
    first_token_bias: LogitBias | None = None
    top_logprobs: int | None = None
    scores_forced_tokens: bool = True
    tiles: Mapping[int, Tile] = {}
    """The images' parts, by where each starts in the prompt."""


class Piece(Struct, frozen=True):
    """New output, sent once its branch is certain. Without tokens, a sign of life."""

    branch: str
    tokens: Sequence[int]
    scores: Sequence[TokenScore]
    """One for each token, if the request asked for them."""
    cached_tokens: int


class Finish(Struct, frozen=True):
    branch: str
    tokens: Sequence[int]
    """All of the output, less the token that ended it."""
    ending: Ending
    cached_tokens: int


class Techniques(Struct, frozen=True):
    """The fast paths. They change speed alone; the benchmark turns them off to compare."""

    jump_forward: bool = True
    drafts: bool = True
    prefix_cache: bool = True
