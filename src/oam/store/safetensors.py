"""Copies tensors from safetensors files into a GGUF, one at a time."""

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import gguf
import numpy as np
from gguf.utility import LocalTensor, SafetensorsLocal
from numpy.typing import NDArray

from oam.core.files import read_json
from oam.store.progress import ProgressBar

TYPES = {name: gguf.GGMLQuantizationType[name] for name in ("F32", "F16", "BF16")}


class Tensor(NamedTuple):
    name: str
    shape: tuple[int, ...]
    kind: gguf.GGMLQuantizationType
    read: Callable[[], NDArray[Any]]


def stored_tensors(folder: Path) -> Iterator[tuple[str, LocalTensor]]:
    """Raises `ValueError` for a file that is missing or cut short."""
    index = folder / "model.safetensors.index.json"
    files = {*read_json(index)["weight_map"].values()} if index.exists() else {"model.safetensors"}
    for file in sorted(files):
        path = folder / Path(file).name
        if not path.exists():
            raise ValueError(f"{path.name} is missing")
        for name, tensor in SafetensorsLocal(path).tensors.items():
            if tensor.data_range.offset + tensor.data_range.size > path.stat().st_size:
                raise ValueError(f"{path.name} is cut short")
            yield name, tensor


def unsupported(name: str, tensor: LocalTensor) -> ValueError:
    return ValueError(f"the tensor {name} ({tensor.dtype}) is not supported")


def write_file(writer: gguf.GGUFWriter, tensors: Sequence[Tensor]) -> int:
    """The metadata that `writer` holds, and then the tensors. Returns the number of parameters."""
    for name, shape, kind, _ in tensors:
        size = math.prod(shape) * gguf.GGML_QUANT_SIZES[kind][1]
        writer.add_tensor_info(name, shape, np.dtype(np.float32), size, kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_ti_data_to_file()
    with ProgressBar(total=len(tensors), desc="Converting", unit="tensor") as bar:
        for tensor in tensors:
            writer.write_tensor_data(tensor.read())
            bar.update()
    return sum(math.prod(tensor.shape) for tensor in tensors)
