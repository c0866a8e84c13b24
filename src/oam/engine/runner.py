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
    """False if some layers are recurrent: they hold one state for a whole sequence."""
    has_prefill_kernels: bool
    """It has a second way to run a pass, which may be faster on many tokens."""
    sliding_window: int
    """How many of the latest positions some layers attend to, or 0 if all attend to all."""

    def reserve(self, cells: int) -> None:
        """Make room for this many tokens over all slots. Those that slots share count once."""

    def decode(
        self, spans: Sequence[Span], *, for_prefill: bool = False
    ) -> list[dict[int, Logits]]:
        """Run one pass. Each span's logits, by position, are valid until the next call."""

    def truncate(self, slot: int, length: int) -> None:
        """Forget all but the first positions.

        Unless `length` is 0, that needs `can_rewind`, and all of the sliding window that the next
        token attends to. Otherwise only `rewind` will do.
        """

    def first_position(self, slot: int) -> int:
        """The earliest that the sliding window's layers hold. Any pass or `restore` may move it."""

    def checkpoint(self, slot: int) -> State:
        """The part of the slot's state that `truncate` cannot bring back."""

    def rewind(self, slot: int, length: int, checkpoint: State) -> None:
        """Go back to the length at which `checkpoint` was taken, in any slot, of these tokens."""

    def copy(self, source: int, target: int, length: int) -> None:
        """Give an empty slot the first positions of another, to share their cells.

        Where `truncate` could not cut the source to this length, `rewind` must follow.
        """

    def save(self, slot: int) -> State:
        """Leaves out the positions before the sliding window."""

    def restore(self, slot: int, state: State) -> bool:
        """Fill an empty slot from `save`. False if the state does not fit this model."""

    def close(self) -> None:
        """Free everything. A later `reserve` starts afresh."""
