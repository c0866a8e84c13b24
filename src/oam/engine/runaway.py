"""Notices JSON that will never end, so that it fails early instead of filling the window.

A grammar keeps output valid but cannot make it end. Nothing is closed or shortened here.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from oam.engine.runner import Logits
from oam.engine.sampler import log_probabilities

ENDLESS_TOKENS = 1024
"""Output is endless once it has repeated itself, or been noise, for this long."""
_COPY_ALLOWANCE = 3
"""A copy of what the prompt repeats may take this many times its tokens, with quotes and commas."""
_MAX_PERIOD = 256
_NOISE_LOGPROB = math.log(0.01)
"""In noise, even the likeliest token stays below this."""
_CHECK_EVERY = 32


class Runaway:
    def __init__(self, prompt: Sequence[int]) -> None:
        self._prompt = prompt
        self._checked_at = 0
        self._noise_since = 0

    def is_endless(self, output: Sequence[int], logits: Logits) -> bool:
        """`logits` are those that the model has just chosen by."""
        if len(output) < self._checked_at + _CHECK_EVERY:
            return False
        self._checked_at = len(output)
        if log_probabilities(logits).max() > _NOISE_LOGPROB:
            self._noise_since = len(output)
        if len(output) < ENDLESS_TOKENS:
            return False
        if len(output) - self._noise_since >= ENDLESS_TOKENS:
            return True
        return _is_periodic(output[-ENDLESS_TOKENS:]) and (
            len(output) >= self._longest_allowed and _is_periodic(output[-self._longest_allowed :])
        )

    @cached_property
    def _longest_allowed(self) -> int:
        return ENDLESS_TOKENS + _COPY_ALLOWANCE * _longest_repetition(self._prompt)


def _is_periodic(tokens: Sequence[int]) -> bool:
    return any(
        tokens[-1] == tokens[-1 - period] and tokens[period:] == tokens[:-period]
        for period in range(1, _MAX_PERIOD + 1)
    )


def _longest_repetition(tokens: Sequence[int]) -> int:
    """The most tokens in a row that each equal the one a fixed distance before."""
    array, longest = np.asarray(tokens), 0
    for period in range(1, min(_MAX_PERIOD, len(array) - 1) + 1):
        breaks = np.flatnonzero(array[period:] != array[:-period])
        edges = np.concatenate([[-1], breaks, [len(array) - period]])
        longest = max(longest, int(np.diff(edges).max()) - 1)
    return longest
