"""How much of this machine the engine may use, inside a container's limits too."""

import math
import os
from contextlib import suppress
from pathlib import Path

import psutil

from oam.core.settings import whole_number

_FEW_CORES = 4
_MEMORY_SHARE = 8


def thread_count() -> int:
    """One thread a physical core: more only fight over memory, unless there are very few."""
    if given := whole_number("OAM_THREADS", minimum=1):
        return given
    logical = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else logical
    if quota := _container_limit("cpu.max"):
        allowed = min(allowed, math.ceil(quota[0] / quota[1]))
    return min(allowed, max(psutil.cpu_count(logical=False) or logical, _FEW_CORES))


def idle_prefix_bytes() -> int:
    """The memory that prefixes may take once they have left the live context."""
    if (given := whole_number("OAM_MEMORY_CACHE_MB", minimum=0)) is not None:
        return given * 2**20
    return min([psutil.virtual_memory().total, *_container_limit("memory.max")]) // _MEMORY_SHARE


def _container_limit(name: str) -> list[int]:
    with suppress(OSError, ValueError):  # no control group, or "max"
        return [int(word) for word in Path("/sys/fs/cgroup", name).read_text().split()]
    return []
