"""Fits the logit bias that decides between a call and words, from decisions that are known."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from oam.core.json import dumps
from oam.decoding.call_bias import (
    CallBias,
    Readout,
    Situation,
    cues,
    floored_logprobs,
    situation_of,
)
from oam.evaluation.decisions import Decision
from oam.models.local.model import LocalModel

_READOUT_TOKENS = 512
_PENALTY = 30.0
_SCALE_OF_THE_FEW = 10.0
"""The cues and the call's own token are few and telling, so they are penalized less."""
_NEWTON_STEPS = 12
_FOLDS = 10
_FEWEST_OF_A_KIND = 8
_FEWEST_FOR_A_READOUT = 40
"""Of calls, and of answers. With fewer, a readout would learn the cases and not the model."""
_READOUT_MUST_MEND = 0.25
"""Of a constant's mistakes. One that overrules the model for less does more harm than good."""
_CANDIDATE_NATS = np.arange(-12, 12.5, 0.5)

Flags = NDArray[np.bool_]
Numbers = NDArray[np.float64]


class Sample(NamedTuple):
    situation: Situation
    logprobs: NDArray[np.float16]
    opener: int
    """The likeliest token that opens a call."""
    cues: list[float]
    should_call: bool
    kit: str
    """Samples that share their tools are left out together in cross-validation."""

    @property
    def margin(self) -> float:
        """By how much the call leads the likeliest other token."""
        return float(self.logprobs[self.opener] - np.delete(self.logprobs, self.opener).max())


class Fit(NamedTuple):
    bias: CallBias
    decisions: int
    right_without: int
    right_with: int
    """A readout's figure is cross-validated."""

    def __str__(self) -> str:
        kind = "a readout" if self.bias.readout else f"a bias of {self.bias.nats:g}"
        return (
            f"call or words is right in {self.right_without} of {self.decisions} decisions,"
            f" and with {kind} in {self.right_with}"
        )


async def sample(model: LocalModel, decision: Decision) -> Sample:
    step = decision.step
    logits, openers = await model.first_logits(step)
    return Sample(
        situation=situation_of(step),
        logprobs=floored_logprobs(logits).astype(np.float16),
        opener=max(openers, key=lambda token: logits[token]),
        cues=cues(step),
        should_call=decision.should_call,
        kit=dumps([tool.name for tool in step.tools]),
    )


def fits(samples: Sequence[Sample]) -> dict[Situation, Fit]:
    situations = dict.fromkeys(sample.situation for sample in samples)
    return {s: _fit([sample for sample in samples if sample.situation == s]) for s in situations}


def _fit(samples: Sequence[Sample]) -> Fit:
    """The simplest that does best: no bias, a constant one, or a readout."""
    should_call = np.array([sample.should_call for sample in samples])
    margins = np.array([sample.margin for sample in samples])
    rarer_kind = min(should_call.sum(), (~should_call).sum())

    def right(calls: Flags) -> int:
        return int((calls == should_call).sum())

    unbiased = right(margins > 0)
    best = Fit(CallBias(), len(samples), unbiased, unbiased)
    if rarer_kind >= _FEWEST_OF_A_KIND:
        nats = max(_CANDIDATE_NATS, key=lambda nats: (right(margins + nats > 0), -abs(nats)))
        best = best._replace(bias=CallBias(float(nats)), right_with=right(margins + nats > 0))
    if rarer_kind >= _FEWEST_FOR_A_READOUT and len({sample.kit for sample in samples}) > 1:
        by_readout = right(cross_validated(samples) > 0)
        if by_readout - best.right_with > _READOUT_MUST_MEND * (len(samples) - best.right_with):
            bias = CallBias(best.bias.nats, _readout(samples))
            best = best._replace(bias=bias, right_with=by_readout)
    return best


def cross_validated(samples: Sequence[Sample]) -> Numbers:
    """Each sample's log-odds, by a readout that has seen none with its tools."""
    kits = {kit: index for index, kit in enumerate(dict.fromkeys(s.kit for s in samples))}
    folds = [kits[sample.kit] % _FOLDS for sample in samples]
    readouts = {
        fold: _readout([s for s, its in zip(samples, folds, strict=True) if its != fold])
        for fold in set(folds)
    }
    return np.array(
        [
            readouts[fold].log_odds(sample.logprobs.astype(np.float32), sample.cues)
            for sample, fold in zip(samples, folds, strict=True)
        ]
    )


def _readout(samples: Sequence[Sample]) -> Readout:
    """Logistic regression on the tokens that are likeliest on average."""
    totals = np.zeros(len(samples[0].logprobs), np.float32)
    for sample in samples:
        totals += sample.logprobs
    openers = [sample.opener for sample in samples]
    tokens = np.union1d(np.argsort(-totals)[:_READOUT_TOKENS], openers)
    logprobs = np.array([sample.logprobs[tokens] for sample in samples], np.float64)
    centre = logprobs.mean(0)
    inputs = np.hstack([logprobs - centre, [sample.cues for sample in samples]])
    is_few = [*np.isin(tokens, openers), *(True for _ in samples[0].cues)]
    scales = np.where(is_few, _SCALE_OF_THE_FEW, 1)
    labels = np.array([sample.should_call for sample in samples], np.float64)
    weights = _logistic_weights(inputs * scales, labels) * scales
    by_token, by_cue = weights[: len(tokens)], weights[len(tokens) :]
    by_cue[0] -= centre @ by_token  # the first cue is always 1
    return Readout(tokens.tolist(), by_token.round(5).tolist(), by_cue.round(4).tolist())


def _logistic_weights(inputs: Numbers, labels: Numbers) -> Numbers:
    """By Newton's method, with a penalty on the weights' squares."""
    weights = np.zeros(inputs.shape[1])
    for _ in range(_NEWTON_STEPS):
        chance = (1 + np.tanh(inputs @ weights / 2)) / 2
        curvature = (inputs.T * (chance * (1 - chance))) @ inputs + _PENALTY * np.eye(len(weights))
        weights += np.linalg.solve(curvature, inputs.T @ (labels - chance) - _PENALTY * weights)
    return weights
