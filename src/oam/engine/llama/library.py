"""llama.cpp as a whole: its log, its identity, its GPUs, and its quantizer."""

import ctypes
import logging
import os
from collections import deque
from pathlib import Path
from typing import Any, NamedTuple

import llama_cpp
from llama_cpp.llama_cpp import _lib

from oam.core.errors import OamError
from oam.engine.machine import thread_count

logger = logging.getLogger("oam.llama")
_ERROR_LEVEL = 4  # GGML_LOG_LEVEL_ERROR
_DEDICATED_GPU, _INTEGRATED_GPU = 1, 2  # enum ggml_backend_dev_type
_errors: deque[str] = deque(maxlen=8)

QUANTIZATIONS = {
    name: getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{name}")
    for name in (
        *("Q3_K_S", "Q3_K_M", "Q3_K_L", "Q4_0", "Q4_1", "Q4_K_S", "Q4_K_M", "IQ4_NL", "IQ4_XS"),
        *("Q5_0", "Q5_1", "Q5_K_S", "Q5_K_M", "Q6_K", "Q8_0", "F16", "BF16"),
    )
}


def _on_log(level: int, text: bytes, _: object) -> None:
    line = text.decode(errors="replace").strip()
    if level == _ERROR_LEVEL and line:
        _errors.append(line)
    logger.debug("%s", line)


log_callback = llama_cpp.llama_log_callback(_on_log)
llama_cpp.llama_log_set(log_callback, ctypes.c_void_p(0))
llama_cpp.llama_backend_init()


def take_error() -> str:
    """The first error that llama.cpp has logged since the last call: the cause of the rest."""
    first = _errors[0].partition(": ")[2] or _errors[0] if _errors else "no reason given"
    _errors.clear()
    return first


def unloadable(path: Path) -> OamError:
    return OamError(
        "model_unavailable",
        f"{path}: cannot be loaded ({take_error()}). If the file is damaged, fetch it"
        " again; if it is too large or too new for this machine, choose another --model",
    )


def call_ggml(name: str, result: Any, *arguments: Any) -> Any:
    """For the functions that llama-cpp-python does not wrap."""
    function = _lib[name]
    function.restype = result
    return function(*arguments)


def has_function(name: str) -> bool:
    return hasattr(_lib, name)


class DeviceMemory(NamedTuple):
    free_bytes: int
    total_bytes: int


def gpus() -> list[DeviceMemory]:
    """Those that llama.cpp offloads to: integrated ones only where there is no other."""
    return devices(_DEDICATED_GPU) or devices(_INTEGRATED_GPU)


def devices(kind: int) -> list[DeviceMemory]:
    found = []
    for index in map(ctypes.c_size_t, range(call_ggml("ggml_backend_dev_count", ctypes.c_size_t))):
        device = ctypes.c_void_p(call_ggml("ggml_backend_dev_get", ctypes.c_void_p, index))
        if call_ggml("ggml_backend_dev_type", ctypes.c_int, device) == kind:
            free, total = ctypes.c_size_t(), ctypes.c_size_t()
            sizes = ctypes.byref(free), ctypes.byref(total)
            call_ggml("ggml_backend_dev_memory", None, device, *sizes)
            if total.value:  # some back ends do not tell
                found.append(DeviceMemory(free.value, total.value))
    return found


def build_identity() -> str:
    return f"{llama_cpp.__version__} {llama_cpp.llama_print_system_info().decode()}"


def quantize(source: Path, target: Path, quantization: str) -> None:
    """Raises `OSError` if llama.cpp fails."""
    params = llama_cpp.llama_model_quantize_default_params()
    params.ftype = QUANTIZATIONS[quantization]
    params.nthread = thread_count()
    take_error()
    paths = os.fsencode(source), os.fsencode(target)
    if llama_cpp.llama_model_quantize(*paths, ctypes.byref(params)):
        raise OSError(take_error())
