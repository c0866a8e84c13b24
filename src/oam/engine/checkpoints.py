"""Where to keep checkpoints, for models whose state cannot be rewound freely.

A recurrent layer holds one state for a whole sequence, and a layer with a sliding window forgets
the positions before it. A checkpoint is those layers' state at one length.
"""

from collections.abc import Collection, Mapping, Sequence
from itertools import pairwise

from oam.engine.runner import State

FEWEST = 2
MOST = 6
_CLOSING_TOKENS = 64
"""Room for a closing sentence, which the next step's prompt may lack."""


def likely_forks(prompt: Sequence[int], message_ends: Collection[int]) -> list[int]:
    """The lengths at which a later prompt is apt to part from this one.

    They are after the instructions, before and after the last message, and shortly before the end.
    """
    boundaries = [length for length, token in enumerate(prompt, 1) if token in message_ends]
    last_message = boundaries[-2] if len(boundaries) > 1 else 0
    closing = max(last_message, len(prompt) - _CLOSING_TOKENS)
    return [*boundaries[:1], last_message, closing, *boundaries[-1:]]


def thinned(checkpoints: Mapping[int, State], limit_bytes: int) -> dict[int, State]:
    """The first and the last stay. Between them, gaps may widen with the distance from the end."""
    lengths = sorted(checkpoints)
    affordable = limit_bytes // max(1, checkpoints[lengths[-1]].size)
    while len(lengths) > max(FEWEST, min(affordable, MOST)):
        losses = {
            length: (length - previous) / (lengths[-1] - length)
            for previous, length in pairwise(lengths[:-1])
        }
        lengths.remove(min(losses, key=losses.__getitem__))
    return {length: checkpoints[length] for length in lengths}
