"""The logit bias on a step's first token, which decides between a call and words."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta, Struct

from oam.core.transcript import Answer, Calls, current_turn, results_so_far, rounds_so_far
from oam.engine.runner import Logits
from oam.engine.sampler import log_probabilities
from oam.families.step import Advice, Step

Situation = Literal["first", "afterResults"]

FLOOR = -30.0
"""Log-probabilities below this are mostly the quantization's noise."""
_CUES = 5
_ADVICE_NATS: dict[Advice, float] = {"call": 5, "answer": -10, "either": 0}
"""A small model tends to talk about a guard's advice. One that is sure still turns it down.

Words can be taken back, so the push to them is the stronger.
"""
_EXPLICIT_NATS = 3
"""Under `explicit`, a lookup too many is better than an invented answer."""
_CLOSE_NATS = 1
"""A model whose call is this close behind its first word tends to announce one in that sentence."""
_SHARPNESS = 2
"""A readout's log-odds, in nats of margin: a sampled first token should seldom overrule it."""


class Openers(NamedTuple):
    """The tokens that a call can begin with."""

    usual: list[int]
    bare: list[int]
    """Those of a call without its markers."""


class Readout(Struct, frozen=True, rename="camel"):
    """The log-odds that a call is right, as a linear function of the first token's logits.

    The call marker's own logit hardly tells a fitting tool from one on the same topic. Which words
    the model would otherwise begin with says much more.
    """

    tokens: list[Annotated[int, Meta(ge=0)]]
    token_weights: list[float]
    cue_weights: Annotated[list[float], Meta(min_length=_CUES, max_length=_CUES)]

    def __post_init__(self) -> None:
        if len(self.tokens) != len(self.token_weights):
            raise ValueError("each token needs one weight")

    def log_odds(self, logprobs: Logits, cues: Sequence[float]) -> float:
        return float(logprobs[self.tokens] @ self.token_weights + np.dot(cues, self.cue_weights))


class CallBias(Struct, frozen=True, omit_defaults=True):
    nats: float = 0
    """Added to the logit of the token that opens a call."""
    readout: Readout | None = None
    """Takes the place of `nats` where the other choice is prose."""
    threshold: float = 0
    """The log-odds that the readout must reach for a call. Words are easier to take back."""


def situation_of(step: Step) -> Situation:
    return "afterResults" if results_so_far(step.entries) else "first"


def floored_logprobs(logits: Logits) -> Logits:
    return np.asarray(np.maximum(log_probabilities(logits), FLOOR), np.float32)


def cues(step: Step) -> list[float]:
    """What the logits do not show: the kind of conversation so far. The first is always 1."""
    earlier = step.entries[: len(step.entries) - len(current_turn(step.entries))]
    return [
        1.0,
        float(any(isinstance(entry, Answer) for entry in earlier)),
        float(any(isinstance(entry, Calls) for entry in earlier)),
        float(bool(step.instructions)),
        float(len(rounds_so_far(step.entries)) > 1),
    ]


class FirstTokenBias:
    """For one step. Once it has been applied, it tells what the readout thought of a call."""

    def __init__(self, step: Step, biases: Mapping[Situation, CallBias], openers: Openers) -> None:
        self.spoke_against_a_call = False
        self.overruled_a_call = False
        self._step = step
        self._openers = openers
        self._chooses_against_prose = step.may_decline or not step.schema
        if step.objections:
            self._bias = CallBias(_ADVICE_NATS[step.objections[-1].advice])
        else:
            self._bias = biases.get(situation_of(step), CallBias())

    def __call__(self, logits: Logits) -> None:
        step, openers = self._step, self._openers
        explicit = _EXPLICIT_NATS if step.may_decline else 0
        readout = self._bias.readout if self._chooses_against_prose else None
        likeliest = max(openers.usual, key=lambda token: logits[token])
        lag = float(logits.max() - logits[likeliest])
        if readout is None:
            logits[openers.usual] += self._bias.nats + explicit
        else:
            log_odds = readout.log_odds(floored_logprobs(logits), cues(step))
            margin = _SHARPNESS * (log_odds - self._bias.threshold) + explicit
            logits[openers.usual] = -np.inf
            logits[likeliest] = logits.max() + margin
            self.spoke_against_a_call = margin < 0
            self.overruled_a_call = margin < 0 and lag < _CLOSE_NATS
        is_overruled = lag == 0 and logits[likeliest] < logits.max()
        is_told_to_answer = bool(step.objections) and step.objections[-1].advice == "answer"
        if (is_overruled or is_told_to_answer) and self._chooses_against_prose:
            logits[openers.bare] = -np.inf  # it would write the same call as bare JSON
