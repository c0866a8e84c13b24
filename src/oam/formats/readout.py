"""Decides between a call and words from the first token's logits, by weights fitted to one model.

The call marker's own logit is a poor guide: it hardly tells a fitting tool from one on the same
topic, and after a few answers in words it always loses. Which words the model would otherwise
begin with says much more. `benchmarks/calibrate.py` fits the weights.
"""

import functools
from collections.abc import Sequence
from importlib.resources import files

import msgspec
import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from oam.core.transcript import Answer, Calls, current_turn
from oam.engine.runner import Logits
from oam.formats.evidence import Evidence, purpose
from oam.formats.step import Step

FLOOR = -30.0
"""Log-probabilities below this are mostly the quantization's noise."""
_FULL_OVERLAP = 3


class Readout(Struct, frozen=True):
    tokens: list[int]
    token_weights: list[float]
    cue_weights: list[float]

    def log_odds(self, logits: Logits, cues: Sequence[float]) -> float:
        """For a call."""
        by_tokens = log_probabilities(logits)[self.tokens] @ self.token_weights
        return float(by_tokens + np.dot(cues, self.cue_weights))


@functools.cache
def stored_readout(name: str) -> Readout:
    data = (files("oam.formats") / "readouts" / f"{name}.json").read_bytes()
    return msgspec.json.decode(data, type=Readout)


def log_probabilities(logits: Logits) -> NDArray[np.float32]:
    shifted = logits - logits.max()
    return np.asarray(np.maximum(shifted - np.log(np.exp(shifted).sum()), FLOOR), np.float32)


def cues(step: Step) -> list[float]:
    """What the logits do not show: shared words, and the kind of conversation so far."""
    evidence = Evidence(step)
    earlier = {type(e) for e in step.entries[: len(step.entries) - len(current_turn(step.entries))]}
    overlap = max(len(purpose(tool) & evidence.asked) for tool in step.enabled)
    return [
        1,
        max(map(evidence.name_share, step.enabled)),
        min(overlap / _FULL_OVERLAP, 1),
        Answer in earlier,
        Calls in earlier,
        bool(step.instructions),
    ]
