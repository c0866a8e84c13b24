"""The precision in which keys and values are cached."""

import os
from typing import NamedTuple

import llama_cpp

from oam.core.errors import OamError


class CacheType(NamedTuple):
    name: str
    ggml_type: int
    value_bytes: float


_TYPES = (
    CacheType("f16", llama_cpp.GGML_TYPE_F16, 2),
    CacheType("q8_0", llama_cpp.GGML_TYPE_Q8_0, 34 / 32),
)


def cache_type() -> CacheType:
    given = os.environ.get("OAM_KV_CACHE", "").strip() or _TYPES[0].name
    for known in _TYPES:
        if known.name == given.lower():
            return known
    names = " or ".join(known.name for known in _TYPES)
    raise OamError("usage", f"OAM_KV_CACHE must be {names}, not {given!r}")
