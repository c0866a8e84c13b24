"""Lists in a GGUF's metadata. A loaded model keeps none, so this asks ggml's own reader."""

import ctypes
import os
from pathlib import Path
from typing import Any

from llama_cpp.llama_cpp import _lib

_STRING, _ARRAY = 8, 9  # enum gguf_type


class _InitParams(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("context", ctypes.c_void_p))


def _call(name: str, result: Any, *arguments: Any) -> Any:
    function = _lib[f"gguf_{name}"]
    function.restype = result
    return function(*arguments)


def string_list(path: Path, key: str) -> tuple[str, ...]:
    """Without repeats; empty if the key is absent or of another type."""
    params = _InitParams(True, None)
    file = ctypes.c_void_p(_call("init_from_file", ctypes.c_void_p, os.fsencode(path), params))
    if not file:
        return ()
    try:
        index = ctypes.c_int64(_call("find_key", ctypes.c_int64, file, key.encode()))
        if (
            index.value < 0
            or _call("get_kv_type", ctypes.c_int, file, index) != _ARRAY
            or _call("get_arr_type", ctypes.c_int, file, index) != _STRING
        ):
            return ()
        items = (
            _call("get_arr_str", ctypes.c_char_p, file, index, ctypes.c_size_t(position))
            for position in range(_call("get_arr_n", ctypes.c_size_t, file, index))
        )
        return tuple(dict.fromkeys(item.decode(errors="replace") for item in items))
    finally:
        _call("free", None, file)
