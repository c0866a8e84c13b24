"""What a forward pass costs by its size. On many CPUs four tokens cost less than three."""

import math
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from oam.core.files import replacing
from oam.engine.cores import on_the_cores
from oam.engine.runner import BATCH_TOKENS, Runner, Span

_SHORT_SIZES = 8
_LAP = 4
"""Decoding kernels take tokens in fours, so past the short sizes the last four costs repeat."""
_MEDIUM_SIZE, _LONG_SIZE = 32, 96
_REPEATS = 3
_SMALLEST_CHUNK = 16
ATTENTION_TILE = 64
"""llama.cpp's flash attention is far faster on whole tiles of this many tokens."""


class PassCosts(Struct, frozen=True):
    """Each is for a pass with one row of logits."""

    short_seconds: tuple[float, ...]
    """For 1, 2, … tokens."""
    medium_seconds: float
    row_seconds: float
    """For each further row."""
    prefill_seconds: tuple[float, float] | None = None
    """For the medium and the long size on the runner's prefill kernels, if it has any."""

    def of(self, size: int) -> float:
        return min(self._when_decoding(size), self._when_prefilling(size))

    def is_prefill(self, size: int) -> bool:
        """Whether a pass of this size is faster on the prefill kernels."""
        return self._when_prefilling(size) < self._when_decoding(size)

    def size_within(self, seconds: float) -> int:
        """The largest round size that takes no longer, but not so small as to waste the machine."""
        sizes = [
            *range(_SMALLEST_CHUNK, ATTENTION_TILE, _SMALLEST_CHUNK),
            *range(ATTENTION_TILE, BATCH_TOKENS + 1, ATTENTION_TILE),
        ]
        return max((size for size in sizes if self.of(size) <= seconds), default=_SMALLEST_CHUNK)

    def cheapest_size(self, size: int) -> int:
        """`size`, or a larger one if padding up to it is faster."""
        return min(range(size, size + _LAP), key=self.of)

    def _when_decoding(self, size: int) -> float:
        laps_to_medium = (_MEDIUM_SIZE - _SHORT_SIZES) // _LAP
        lap_seconds = max(0, self.medium_seconds - self.short_seconds[-1]) / laps_to_medium
        laps = max(0, math.ceil((size - _SHORT_SIZES) / _LAP))
        return self.short_seconds[size - 1 - laps * _LAP] + laps * lap_seconds

    def _when_prefilling(self, size: int) -> float:
        if self.prefill_seconds is None or size <= _SHORT_SIZES:
            return math.inf
        medium, long = self.prefill_seconds
        token_seconds = max(0, long - medium) / (_LONG_SIZE - _MEDIUM_SIZE)
        return medium + max(0, size - _MEDIUM_SIZE) * token_seconds


def remembered_costs(runner: Runner, path: Path) -> PassCosts:
    """Measured once for a model and machine. Batch sizes, and so greedy output, then repeat."""
    with suppress(OSError, msgspec.DecodeError):
        costs = msgspec.json.decode(path.read_bytes(), type=PassCosts)
        if len(costs.short_seconds) == _SHORT_SIZES:
            return costs
    costs = _measure(runner)
    with suppress(OSError), replacing(path, durable=False) as file:
        file.write(msgspec.json.encode(costs))
    return costs


class _Trial(NamedTuple):
    size: int
    rows: int = 1
    for_prefill: bool = False


@on_the_cores()
def _measure(runner: Runner) -> PassCosts:
    short = [_Trial(size) for size in range(1, _SHORT_SIZES + 1)]
    all_rows, medium = _Trial(_SHORT_SIZES, rows=_SHORT_SIZES), _Trial(_MEDIUM_SIZE)
    prefill = _Trial(_MEDIUM_SIZE, for_prefill=True), _Trial(_LONG_SIZE, for_prefill=True)
    trials = [*short, all_rows, medium, *(prefill if runner.has_prefill_kernels else ())]
    runner.reserve(_LONG_SIZE)
    best = dict.fromkeys(trials, math.inf)
    for trial in trials * _REPEATS:
        best[trial] = min(best[trial], _timed(runner, trial))
    return PassCosts(
        tuple(best[trial] for trial in short),
        best[medium],
        max(0, best[all_rows] - best[short[-1]]) / (_SHORT_SIZES - 1),
        (best[prefill[0]], best[prefill[1]]) if runner.has_prefill_kernels else None,
    )


def _timed(runner: Runner, trial: _Trial) -> float:
    rows = frozenset(range(trial.size - trial.rows, trial.size))
    start = time.perf_counter()
    runner.decode([Span(0, 0, range(trial.size), rows)], for_prefill=trial.for_prefill)
    seconds = time.perf_counter() - start
    runner.truncate(0, 0)
    return seconds
