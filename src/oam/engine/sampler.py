"""Draws a token from logits, and scores it."""

from collections.abc import Mapping, Sequence

import numpy as np

from oam.core.events import TokenScore
from oam.core.sampling import Sampling
from oam.engine.runner import Logits

_GREEDY_BELOW = 1e-5
_NEGLIGIBLE = 16.0  # a token this many nats below the best is drawn once in nine million times


class Sampler:
    def __init__(self, sampling: Sampling) -> None:
        self._sampling = sampling
        self._temperature = 1.0 if sampling.temperature is None else sampling.temperature
        self._random = None
        if self._temperature >= _GREEDY_BELOW:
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


def penalized(logits: Logits, counts: Mapping[int, int], sampling: Sampling) -> Logits:
    if not (counts and (sampling.presence_penalty or sampling.frequency_penalty)):
        return logits
    logits = logits.copy()
    times = np.array([*counts.values()], np.float32)
    logits[[*counts]] -= sampling.presence_penalty + sampling.frequency_penalty * times
    return logits


def bias_vector(sampling: Sampling, width: int) -> Logits:
    vector = np.zeros(width, np.float32)
    for token, bias in sampling.logit_bias:
        vector[token] = bias
    return vector


def log_probabilities(logits: Logits) -> Logits:
    shifted = logits - logits.max()
    return np.asarray(shifted - np.log(np.exp(shifted).sum()), np.float32)


def scored(token: int, logits: Logits, alternatives: int, pieces: Sequence[bytes]) -> TokenScore:
    logprobs = log_probabilities(logits)
    best = np.argpartition(-logprobs, alternatives)[:alternatives]
    others = (TokenScore(pieces[t], float(logprobs[t])) for t in best[np.argsort(-logprobs[best])])
    return TokenScore(pieces[token], float(logprobs[token]), tuple(others))
