"""Switches the CPU's matrix products between llama.cpp's two kinds of kernel, pass by pass.

llama.cpp repacks quantized weights as it loads them, for kernels that are the fastest on a few
tokens. Its tiled kernels read the file's own layout, and on K-quants they prefill up to twice as
fast. It chooses once, for a whole model. But both layouts stay in memory, and at each product it
looks at the tensor to see which it has, so pointing the tensor at the other one is enough.
"""

import ctypes
from collections.abc import Mapping
from typing import NamedTuple

from oam.engine.llama.library import call_ggml, has_function

_GET_TENSOR = "_ZNK11llama_model10get_tensorEPKc"  # llama_model::get_tensor(const char *)


class _Tensor(ctypes.Structure):
    """`struct ggml_tensor`, of the pinned release."""

    _fields_ = (
        ("type", ctypes.c_int),
        ("buffer", ctypes.c_void_p),
        ("ne", ctypes.c_int64 * 4),
        ("nb", ctypes.c_size_t * 4),
        ("op", ctypes.c_int),
        ("op_params", ctypes.c_int32 * 16),
        ("flags", ctypes.c_int32),
        ("src", ctypes.c_void_p * 10),
        ("view_src", ctypes.c_void_p),
        ("view_offs", ctypes.c_size_t),
        ("data", ctypes.c_void_p),
        ("name", ctypes.c_char * 64),
        ("extra", ctypes.c_void_p),
    )


class _Layout(NamedTuple):
    data: int
    repacking: int | None
    """What tells llama.cpp that `data` is repacked, and how."""


class _Matrix(NamedTuple):
    tensor: _Tensor
    repacked: _Layout
    as_stored: _Layout


class Kernels:
    """`tensor_starts` has each tensor's place in the model's file."""

    def __init__(self, model: int, tensor_starts: Mapping[str, int]) -> None:
        self._matrices = _matrices_in_both_layouts(model, tensor_starts)
        self._is_prefilling = False

    @property
    def can_switch(self) -> bool:
        return bool(self._matrices)

    def use(self, *, for_prefill: bool) -> None:
        """Only between passes."""
        if for_prefill == self._is_prefilling:
            return
        self._is_prefilling = for_prefill
        for tensor, repacked, as_stored in self._matrices:
            tensor.data, tensor.extra = as_stored if for_prefill else repacked


def _matrices_in_both_layouts(model: int, starts: Mapping[str, int]) -> list[_Matrix]:
    tensors = _tensors(model, starts)
    mapped = [name for name, tensor in tensors.items() if _buffer_name(tensor) == b"CPU_Mapped"]
    file_addresses = {tensors[name].data - starts[name] for name in mapped}
    if len(file_addresses) != 1:
        return []
    (file_address,) = file_addresses
    # llama.cpp unmaps the file before the first tensor that it reads in place, and after the last.
    first, last = min(starts[name] for name in mapped), max(starts[name] for name in mapped)
    return [
        _Matrix(
            tensor, _Layout(tensor.data, tensor.extra), _Layout(file_address + starts[name], None)
        )
        for name, tensor in tensors.items()
        if name.startswith("blk.")  # the output layer sees only the few rows that need logits
        and first < starts[name] < last
        and _buffer_name(tensor) == b"CPU_REPACK"
    ]


def _tensors(model: int, names: Mapping[str, int]) -> dict[str, _Tensor]:
    """None where another build of llama.cpp hides them, or lays them out otherwise."""
    if not has_function(_GET_TENSOR):
        return {}
    tensors = {}
    for name in names:
        found = call_ggml(
            _GET_TENSOR, ctypes.POINTER(_Tensor), ctypes.c_void_p(model), name.encode()
        )
        if found and found.contents.name == name.encode() and found.contents.buffer:
            tensors[name] = found.contents
    return tensors


def _buffer_name(tensor: _Tensor) -> bytes:
    buffer = ctypes.c_void_p(tensor.buffer)
    name: bytes = call_ggml("ggml_backend_buffer_name", ctypes.c_char_p, buffer)
    return name
