"""What the scheduler needs of an inference library."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from oam.engine.pictures import Tile

Logits = NDArray[np.float32]
State = NDArray[np.uint8]

BATCH_TOKENS = 512
"""The most tokens in one forward pass."""
MAX_ROWS = 64
"""The most rows of logits that one pass may ask for."""


class Span(Struct, frozen=True):
    """One sequence's share of a forward pass."""

    slot: int
    start: int
    tokens: Sequence[int]
    rows: frozenset[int] = frozenset()
    """The positions after which logits are wanted."""
    shift: int = 0
    """How far the model's own positions lag behind these: see `pictures`."""
    tile: Tile | None = None
    """What `tokens` stand for, if they are part of an image."""


class Runner(Protocol):
    """Holds the attention state of several sequences, one in each slot. Used from one thread."""

    slots: int
    can_rewind: bool

    def reserve(self, cells: int) -> None:
        """Make room for this many tokens over all slots."""

    def decode(self, spans: Sequence[Span]) -> list[dict[int, Logits]]:
        """Run one pass. Each span's logits, by position, are valid until the next call."""

    def truncate(self, slot: int, length: int) -> None:
        """Forget all but the first positions. Without `can_rewind`, `length` must be 0."""

    def copy(self, source: int, target: int, length: int) -> None:
        """Give an empty slot the first positions of another."""

    def save(self, slot: int) -> State: ...

    def restore(self, slot: int, state: State) -> bool:
        """Fill an empty slot from `save`. False if the state does not fit this model."""

    def close(self) -> None:
        """Free everything. A later `reserve` starts afresh."""
