"""What a forward pass costs by its size. On many CPUs four tokens cost less than three."""

import time
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from oam.core.files import replacing
from oam.engine.cores import on_the_cores
from oam.engine.runner import BATCH_TOKENS, Runner, Span

_SIZES = 8
_REPEATS = 3
_SMALLEST_CHUNK = 16


class PassCosts(Struct, frozen=True):
    seconds: tuple[float, ...] = (0.01,) * _SIZES
    """For passes of 1, 2, … tokens with one row of logits."""
    row_seconds: float = 0.0
    """For each further row."""

    def of(self, size: int) -> float:
        """Past the measured sizes, the second half of the table repeats."""
        half = len(self.seconds) // 2
        lap_seconds = max(0, self.seconds[-1] - self.seconds[half - 1])
        laps = max(0, -(-(size - len(self.seconds)) // half))
        return self.seconds[size - 1 - laps * half] + laps * lap_seconds

    def size_within(self, seconds: float) -> int:
        """The largest round size that takes no longer, but not so small as to waste the machine."""
        sizes = range(_SMALLEST_CHUNK, BATCH_TOKENS + 1, _SMALLEST_CHUNK)
        return max((size for size in sizes if self.of(size) <= seconds), default=_SMALLEST_CHUNK)

    def cheapest_size(self, size: int) -> int:
        """`size`, or a larger one if padding up to it is faster."""
        return min(range(size, size + len(self.seconds) // 2), key=self.of)


def remembered_costs(runner: Runner, path: Path) -> PassCosts:
    """Measured once for a model and machine. Batch sizes, and so greedy output, then repeat."""
    with suppress(OSError, msgspec.DecodeError):
        costs = msgspec.json.decode(path.read_bytes(), type=PassCosts)
        if len(costs.seconds) == _SIZES:
            return costs
    costs = _measure(runner)
    with suppress(OSError), replacing(path, durable=False) as file:
        file.write(msgspec.json.encode(costs))
    return costs


@on_the_cores()
def _measure(runner: Runner) -> PassCosts:
    runner.reserve(_SIZES)

    def timed(size: int, rows: int) -> float:
        span = Span(0, 0, range(size), frozenset(range(size - rows, size)))
        start = time.perf_counter()
        runner.decode([span])
        seconds = time.perf_counter() - start
        runner.truncate(0, 0)
        return seconds

    trials = [*((size, 1) for size in range(1, _SIZES + 1)), (_SIZES, _SIZES)]
    rounds = [[timed(*trial) for trial in trials] for _ in range(_REPEATS)]
    *seconds, all_rows = (min(times) for times in zip(*rounds, strict=True))
    return PassCosts(tuple(seconds), max(0, all_rows - seconds[-1]) / (_SIZES - 1))
