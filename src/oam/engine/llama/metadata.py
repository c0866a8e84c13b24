"""A GGUF's header, read without loading the model. This asks ggml's own reader."""

import ctypes
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal, NamedTuple

import xxhash

from oam.core.sampling import Sampling
from oam.engine.llama.library import call_ggml, take_error, unloadable

_STRING, _ARRAY = 8, 9  # enum gguf_type
_NUMBER_TYPES: dict[int, Any] = {
    0: ctypes.c_uint8,
    1: ctypes.c_int8,
    2: ctypes.c_uint16,
    3: ctypes.c_int16,
    4: ctypes.c_uint32,
    5: ctypes.c_int32,
    6: ctypes.c_float,
    7: ctypes.c_bool,
    10: ctypes.c_uint64,
    11: ctypes.c_int64,
    12: ctypes.c_double,
}
_RANK_POOLING = 4  # enum llama_pooling_type, in which 0 is none
_ORIGINAL_CONTEXT = "rope.scaling.original_context_length"

Kind = Literal["a language model", "an embedding model", "a reranker"]


class _InitParams(ctypes.Structure):
    _fields_ = (("no_alloc", ctypes.c_bool), ("context", ctypes.c_void_p))


class _Tensor(NamedTuple):
    start: int
    size: int


def _call(name: str, result: Any, *arguments: Any) -> Any:
    return call_ggml(f"gguf_{name}", result, *arguments)


class Header(NamedTuple):
    architecture: str
    languages: tuple[str, ...]
    weights_digest: str
    """The same for every quantization of one set of weights."""
    numbers: Mapping[str, tuple[float, ...]]
    """Each key that holds a number, or an array of them, the tokenizer's aside."""
    tensor_bytes: Mapping[str, int]
    """Over all parts of a split file."""
    size_label: str = ""
    """Its makers' figure for its parameters, such as 3B."""

    @property
    def kind(self) -> Kind:
        pooling = self.setting("pooling_type")
        if pooling == _RANK_POOLING:
            return "a reranker"
        return "an embedding model" if pooling else "a language model"

    @property
    def is_encoder(self) -> bool:
        """It reads in both directions, and so cannot write."""
        is_causal = self.numbers.get(f"{self.architecture}.attention.causal") != (False,)
        return self.kind != "a language model" and not is_causal

    def setting(self, key: str, layer: int = 0) -> int:
        """One of the architecture's counts, which may differ by layer; 0 if it is not given."""
        values = self.numbers.get(f"{self.architecture}.{key}") or (0,)
        value = values[min(layer, len(values) - 1)]
        return max(0, value) if isinstance(value, int) else 0

    def sampling(self, otherwise: Sampling) -> Sampling:
        """The defaults that its makers chose, completed from `otherwise`."""

        def given(key: str) -> float | None:
            value = (self.numbers.get(f"general.sampling.{key}") or (-1,))[0]
            return round(value, 6) if 0 <= value < 2**31 else None  # it is stored as F32

        temperature, top_p, top_k = given("temp"), given("top_p"), given("top_k")
        return Sampling(
            temperature=otherwise.temperature if temperature is None else temperature,
            top_p=otherwise.top_p if top_p is None else min(top_p, 1),
            top_k=otherwise.top_k if top_k is None else int(top_k) or None,  # 0 turns it off
        )

    def steady_rope(self, window: int) -> dict[str, int]:
        """Overrides that make LongRoPE's factors follow the window.

        llama.cpp takes the long ones once the *allocated* context exceeds the original one. Ours
        grows, and keys that were rotated by the short ones would then be read by the long ones.
        """
        if "rope_factors_long.weight" not in self.tensor_bytes:
            return {}
        original = self.setting(_ORIGINAL_CONTEXT) or self.setting("context_length")
        return {f"{self.architecture}.{_ORIGINAL_CONTEXT}": 1 if window > original else 2**30}


def read_header(path: Path) -> Header:
    with _opened(path) as file:
        architecture = _string(file, "general.architecture")
        languages = _string_list(file, "general.languages")
        size_label = _string(file, "general.size_label")
        numbers, tensors = _numbers(file), _tensors(file)
    digest = _weights_digest(tensors, path)
    for part in _later_parts(path, numbers):
        with _opened(part) as file:
            tensors |= _tensors(file)
    sizes = {name: tensor.size for name, tensor in tensors.items()}
    return Header(architecture, languages, digest, numbers, sizes, size_label)


def tensor_starts(path: Path) -> dict[str, int]:
    """Where each tensor lies in this one file."""
    with _opened(path) as file:
        return {name: tensor.start for name, tensor in _tensors(file).items()}


@contextmanager
def _opened(path: Path) -> Iterator[ctypes.c_void_p]:
    params = _InitParams(True, None)
    take_error()
    file = ctypes.c_void_p(_call("init_from_file", ctypes.c_void_p, os.fsencode(path), params))
    if not file:
        raise unloadable(path)
    try:
        yield file
    finally:
        _call("free", None, file)


def _later_parts(path: Path, numbers: Mapping[str, tuple[float, ...]]) -> Iterator[Path]:
    count = (numbers.get("split.count") or (1,))[0]
    if isinstance(count, int) and path.name.endswith(first := f"-00001-of-{count:05}.gguf"):
        for number in range(2, count + 1):
            yield path.with_name(f"{path.name.removesuffix(first)}-{number:05}-of-{count:05}.gguf")


def _numbers(file: ctypes.c_void_p) -> dict[str, tuple[float, ...]]:
    numbers = {}
    for index in map(ctypes.c_int64, range(_call("get_n_kv", ctypes.c_int64, file))):
        key = _call("get_key", ctypes.c_char_p, file, index).decode(errors="replace")
        kind, count, getter = _call("get_kv_type", ctypes.c_int, file, index), 1, "get_val_data"
        if kind == _ARRAY:
            kind, getter = _call("get_arr_type", ctypes.c_int, file, index), "get_arr_data"
            count = _call("get_arr_n", ctypes.c_size_t, file, index)
        if kind in _NUMBER_TYPES and count and not key.startswith("tokenizer."):
            values = _call(getter, ctypes.POINTER(_NUMBER_TYPES[kind]), file, index)
            numbers[key] = tuple(values[:count])
    return numbers


def _string(file: ctypes.c_void_p, key: str) -> str:
    """Empty if the key is absent or of another type."""
    index = ctypes.c_int64(_call("find_key", ctypes.c_int64, file, key.encode()))
    if index.value < 0 or _call("get_kv_type", ctypes.c_int, file, index) != _STRING:
        return ""
    text: bytes = _call("get_val_str", ctypes.c_char_p, file, index)
    return text.decode(errors="replace")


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


def _tensors(file: ctypes.c_void_p) -> dict[str, _Tensor]:
    data_start = _call("get_data_offset", ctypes.c_size_t, file)
    tensors = {}
    for index in map(ctypes.c_int64, range(_call("get_n_tensors", ctypes.c_int64, file))):
        name = _call("get_tensor_name", ctypes.c_char_p, file, index).decode(errors="replace")
        offset = _call("get_tensor_offset", ctypes.c_size_t, file, index)
        size = _call("get_tensor_size", ctypes.c_size_t, file, index)
        tensors[name] = _Tensor(data_start + offset, size)
    return tensors


def _weights_digest(tensors: Mapping[str, _Tensor], path: Path) -> str:
    """Of the norms' weights, which no quantization touches."""
    norms = [tensors[name] for name in sorted(tensors) if name.endswith("norm.weight")]
    if not norms:
        return xxhash.xxh64_hexdigest(os.fsencode(path.resolve()))
    digest, file_bytes = xxhash.xxh64(), path.stat().st_size
    with path.open("rb") as data:
        for norm in norms:  # a damaged header may name any place and size
            data.seek(min(norm.start, file_bytes))
            digest.update(data.read(min(norm.size, file_bytes)))
    return digest.hexdigest()
