"""The memory that a model will take, judged from its header, and what then fits this machine."""

from collections.abc import Sequence
from typing import NamedTuple

from oam.engine.llama.cache_type import cache_type
from oam.engine.llama.metadata import Header

LEAST_WINDOW = 8192
MOST_WINDOW = 32768
_WINDOW_STEP = 4096
_WINDOW_SHARE = 4
"""A full window may take this fraction of the memory that the weights leave."""
_GPU_MARGIN_BYTES = 2**30
"""Kept free on each GPU for the buffers of a pass, as llama-server does."""


class Layer(NamedTuple):
    weight_bytes: int
    token_bytes: int
    """What its cache takes for each token."""


class Footprint(NamedTuple):
    weight_bytes: int
    layers: Sequence[Layer]
    """From first to last, and then the output layer."""

    @property
    def token_bytes(self) -> int:
        return sum(layer.token_bytes for layer in self.layers)

    def default_window(self, memory_bytes: int, gpu_bytes: Sequence[int]) -> int:
        """The window shrinks before any layer has to leave the GPUs."""
        room = (memory_bytes - self.weight_bytes) // _WINDOW_SHARE
        if gpu_bytes:
            room = min(room, _usable(gpu_bytes) - sum(layer.weight_bytes for layer in self.layers))
        tokens = room // max(1, self.token_bytes) // _WINDOW_STEP * _WINDOW_STEP
        return max(LEAST_WINDOW, min(tokens, MOST_WINDOW))

    def gpu_layers(self, window: int, gpu_bytes: Sequence[int]) -> int:
        """How many fit, with a full window. llama.cpp offloads from the output layer down."""
        room = _usable(gpu_bytes)
        for count, layer in enumerate(reversed(self.layers)):
            room -= layer.weight_bytes + window * layer.token_bytes
            if room < 0:
                return count
        return len(self.layers)


def footprint_of(header: Header) -> Footprint:
    sizes = header.tensor_bytes
    blocks: dict[int, int] = {}
    for name, size in sizes.items():
        kind, _, rest = name.partition(".")
        if kind == "blk" and (number := rest.partition(".")[0]).isdecimal():
            blocks[int(number)] = blocks.get(int(number), 0) + size
    layers = [Layer(blocks[number], _token_bytes(header, number)) for number in sorted(blocks)]
    output_bytes = sizes.get("output.weight") or sizes.get("token_embd.weight", 0)
    return Footprint(sum(sizes.values()), [*layers, Layer(output_bytes, 0)])


def _token_bytes(header: Header, layer: int) -> int:
    def setting(key: str) -> int:
        return header.setting(key, layer)

    attends = f"blk.{layer}.attn_output.weight" in header.tensor_bytes
    # The last layers of some models read an earlier layer's cache.
    if not attends or layer >= setting("block_count") - setting("attention.shared_kv_layers"):
        return 0
    heads = setting("attention.head_count")
    head_size = setting("embedding_length") // max(1, heads)
    key_size = setting("attention.key_length") or head_size
    value_size = setting("attention.value_length") or head_size
    if setting("attention.key_length_swa") and setting("attention.sliding_window_pattern"):
        key_size = setting("attention.key_length_swa")
        value_size = setting("attention.value_length_swa")
    values = (setting("attention.head_count_kv") or heads) * (key_size + value_size)
    return round(values * cache_type().value_bytes)


def _usable(gpu_bytes: Sequence[int]) -> int:
    return sum(max(0, size - _GPU_MARGIN_BYTES) for size in gpu_bytes)
