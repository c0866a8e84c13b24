"""Images among a prompt's tokens.

Each cell of an image stands as a negative number made from its content, so the prefix cache tells
images apart as it does words.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct

from oam.core.images import Image

SHARES_POSITION = -1
"""Some models give an image fewer positions than cells. This stands for the cells beyond them."""


class Tile(Struct, frozen=True):
    """A part of an image that is encoded, and read, at once."""

    image: Image
    index: int
    cells: int


def stand_ins(seed: int, cells: int, positions: int) -> list[int]:
    numbers: list[int] = np.random.default_rng(seed).integers(-(2**31), -1, positions).tolist()
    return numbers + [SHARES_POSITION] * (cells - positions)


def position_after(tokens: Sequence[int], length: int) -> int:
    return length - tokens[:length].count(SHARES_POSITION)


def before_a_cut_tile(tokens: Sequence[int], length: int) -> int:
    """`length`, or less if it ends inside an image."""
    while 0 < length < len(tokens) and max(tokens[length - 1 : length + 1]) < 0:
        length -= 1
    return length
