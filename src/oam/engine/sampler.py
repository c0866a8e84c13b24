"""Draws a token from logits."""

import numpy as np

from oam.core.sampling import Sampling
from oam.engine.runner import Logits

_NEGLIGIBLE = 16.0  # a token this many nats below the best is drawn once in nine million times


class Sampler:
    def __init__(self, sampling: Sampling) -> None:
        self._sampling = sampling
        self._temperature = 1.0 if sampling.temperature is None else sampling.temperature
        self._random = None
        if self._temperature:
            seed = None if sampling.seed is None else sampling.seed % 2**64
            self._random = np.random.default_rng(seed)

    def draw(self, logits: Logits) -> int:
        best = int(logits.argmax())
        if self._random is None or not np.isfinite(logits[best]):
            return best
        tokens = np.flatnonzero(logits >= logits[best] - _NEGLIGIBLE * self._temperature)
        tokens = tokens[np.argsort(-logits[tokens])][: self._sampling.top_k]
        weights = np.exp((logits[tokens] - logits[best]).astype(np.float64) / self._temperature)
        mass = np.cumsum(weights)
        if self._sampling.top_p is not None:
            mass = mass[: np.searchsorted(mass, self._sampling.top_p * mass[-1]) + 1]
        return int(tokens[np.searchsorted(mass, self._random.random() * mass[-1])])
