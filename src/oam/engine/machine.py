"""How much of this machine the engine may use, inside a container's limits too."""

import ctypes
import math
import os
import sys
from contextlib import suppress
from pathlib import Path

import psutil

from oam.core.settings import whole_number

_FEW_CORES = 4
_MEMORY_SHARE = 8
_SYSFS = Path("/sys")


def thread_count() -> int:
    """One thread a physical core: more only fight over memory, unless there are very few.

    Efficiency cores do not count, since each step of a pass waits for its slowest thread.
    """
    if given := whole_number("OAM_THREADS", minimum=1):
        return given
    logical = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else logical
    if quota := _container_limit("cpu.max"):
        allowed = min(allowed, math.ceil(quota[0] / quota[1]))
    cores = _performance_cores() or psutil.cpu_count(logical=False) or logical
    return min(allowed, max(cores, _FEW_CORES))


def memory_bytes() -> int:
    limits = [psutil.virtual_memory().total, *_container_limit("memory.max")]
    given = whole_number("OAM_MEMORY_MB", minimum=1)
    return min([*limits, given * 2**20] if given else limits)


def idle_prefix_bytes() -> int:
    """The memory that prefixes may take once they have left the live context."""
    if (given := whole_number("OAM_MEMORY_CACHE_MB", minimum=0)) is not None:
        return given * 2**20
    return memory_bytes() // _MEMORY_SHARE


def _performance_cores() -> int:
    """0 where the system does not tell kinds of core apart."""
    return _apple_performance_cores() if sys.platform == "darwin" else _intel_performance_cores()


def _apple_performance_cores() -> int:
    count, size = ctypes.c_int32(), ctypes.c_size_t(4)
    name, nothing = b"hw.perflevel0.physicalcpu", ctypes.c_size_t(0)
    ctypes.CDLL(None).sysctlbyname(name, ctypes.byref(count), ctypes.byref(size), None, nothing)
    return count.value


def _intel_performance_cores() -> int:
    """On a hybrid CPU, Linux lists their hardware threads as ranges, such as `0-11,16`."""
    cores = set()
    with suppress(OSError, ValueError):
        for part in (_SYSFS / "devices/cpu_core/cpus").read_text().split(","):
            first, _, last = part.partition("-")
            for cpu in range(int(first), int(last or first) + 1):
                siblings = _SYSFS / f"devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"
                cores.add(siblings.read_text())
    return len(cores)


def _container_limit(name: str) -> list[int]:
    with suppress(OSError, ValueError):  # no control group, or "max"
        return [int(word) for word in (_SYSFS / "fs/cgroup" / name).read_text().split()]
    return []
