"""What a loaded model does not keep of its GGUF's header. This asks ggml's own reader."""

import ctypes
import os
from pathlib import Path
from typing import Any, NamedTuple

import xxhash
from llama_cpp.llama_cpp import _lib

from oam.core.errors import OamError

_STRING, _ARRAY = 8, 9  # enum gguf_type


class _InitParams(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("context", ctypes.c_void_p))


def _call(name: str, result: Any, *arguments: Any) -> Any:
    function = _lib[f"gguf_{name}"]
    function.restype = result
    return function(*arguments)


class Header(NamedTuple):
    languages: tuple[str, ...]
    weights_digest: str
    """The same for every quantization of one set of weights."""


def read_header(path: Path) -> Header:
    params = _InitParams(True, None)
    file = ctypes.c_void_p(_call("init_from_file", ctypes.c_void_p, os.fsencode(path), params))
    if not file:
        raise OamError("model_unavailable", f"{path}: its header cannot be read")
    try:
        return Header(_string_list(file, "general.languages"), _weights_digest(file, path))
    finally:
        _call("free", None, file)


def _string_list(file: ctypes.c_void_p, key: str) -> tuple[str, ...]:
    """Without repeats; empty if the key is absent or of another type."""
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


def _weights_digest(file: ctypes.c_void_p, path: Path) -> str:
    """Of the norms' weights, which no quantization touches."""
    data_start = _call("get_data_offset", ctypes.c_size_t, file)
    norms = {}
    for number in range(_call("get_n_tensors", ctypes.c_int64, file)):
        index = ctypes.c_int64(number)
        name = _call("get_tensor_name", ctypes.c_char_p, file, index)
        if name.endswith(b"norm.weight"):
            offset = _call("get_tensor_offset", ctypes.c_size_t, file, index)
            norms[name] = (
                data_start + offset,
                _call("get_tensor_size", ctypes.c_size_t, file, index),
            )
    if not norms:
        return xxhash.xxh64_hexdigest(os.fsencode(path.resolve()))
    digest = xxhash.xxh64()
    with path.open("rb") as data:
        for _, (start, size) in sorted(norms.items()):
            data.seek(start)
            digest.update(data.read(size))
    return digest.hexdigest()
