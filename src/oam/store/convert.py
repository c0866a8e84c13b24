"""Converts safetensors to a quantized GGUF. Llama's layout is here, and BERT's in `bert.py`."""

import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import LocalTensor
from huggingface_hub import metadata_load
from numpy.typing import NDArray

from oam.core.errors import OamError
from oam.core.files import read_json
from oam.core.json import JSONObject
from oam.engine.llama.library import QUANTIZATIONS, quantize
from oam.store import bert
from oam.store.safetensors import TYPES, Tensor, stored_tensors, unsupported, write_file
from oam.store.space import check_space
from oam.store.tokenizer import TokenizerSource

_ARCHITECTURES = {"llama": "llama", "mistral": "llama", "smollm3": "smollm3"}
"""llama.cpp's name for each `model_type`. All of them have Llama's tensors."""
_SMOLLM3_LAYERS_PER_NOPE = 4
_SMALL_PARAMETERS = 10**9
_EXTRA_BITS = 1
"""For each weight: its share of the scales, and of the tensors that are kept more exact."""


def check_convertible(config: JSONObject, quantization: str | None, name: str) -> None:
    """Cheap enough to run before the weights are downloaded."""
    if quantization and quantization not in QUANTIZATIONS:
        known = ", ".join(QUANTIZATIONS)
        raise OamError("usage", f"{name}: cannot quantize to {quantization}; use one of {known}")
    kind = config.get("model_type") if isinstance(config, dict) else None
    if kind in bert.MODEL_TYPES:
        try:
            bert.check_config(config)
        except ValueError as error:
            raise OamError("model_unavailable", f"{name}: cannot be converted: {error}") from None
    elif not isinstance(kind, str) or kind not in _ARCHITECTURES:
        raise OamError(
            "model_unavailable",
            f"{name}: config.json: $.model_type is {kind!r}, and only Llama-architecture weights"
            f" ({', '.join(_ARCHITECTURES)}) and encoders ({', '.join(bert.MODEL_TYPES)}) can be"
            " converted; use a GGUF of this model",
        )


def conversion_bytes(config: JSONObject, weights_bytes: int, quantization: str | None) -> int:
    """About what `convert` writes: an unquantized copy of the weights, and the result."""
    is_wide = "float32" in (config.get("torch_dtype"), config.get("dtype"))
    parameters = weights_bytes // (4 if is_wide else 2)
    quantization = quantization or _usual_quantization(config, parameters)
    bits = int(re.findall(r"\d+", quantization)[0]) + _EXTRA_BITS
    return weights_bytes + parameters * bits // 8


def convert(folder: Path, work: Path, quantization: str | None, name: str) -> Path:
    """Write the GGUF into the folder `work`, and return its path."""
    whole, result = work / "unquantized.gguf", work / "model.gguf"
    try:
        config = read_json(folder / "config.json")
        check_convertible(config, quantization, name)
        weights_bytes = sum(path.stat().st_size for path in folder.glob("model*.safetensors"))
        check_space(work, conversion_bytes(config, weights_bytes, quantization), name)
        parameters = _write(folder, config, whole, name)
    except OamError as error:
        code = "model_unavailable" if error.code == "invalid_input" else error.code
        raise OamError(code, error.message) from None
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else str(error)
        raise OamError("model_unavailable", f"{folder}: cannot be converted: {problem}") from None
    quantization = quantization or _usual_quantization(config, parameters)
    _interruptibly(lambda: quantize(whole, result, quantization))
    return result


def _usual_quantization(config: JSONObject, parameters: int) -> str:
    if config["model_type"] in bert.MODEL_TYPES:
        return "F16"  # with eight bits, a vector's cosine to the original can fall below 0.999
    if parameters < _SMALL_PARAMETERS:
        return "Q8_0"  # four bits cost it much of its sense, and it is fast enough with eight
    if config["model_type"] == "smollm3":
        return "Q4_K_M"  # as the default's GGUF, so that `system` is one model however it came
    return "Q4_0"


def _interruptibly(work: Callable[[], None]) -> None:
    """Python handles Ctrl-C only between native calls, so wait for this one from outside."""
    done: Future[None] = Future()

    def run() -> None:
        try:
            work()
            done.set_result(None)
        except Exception as error:
            done.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    done.result()


def _write(folder: Path, config: JSONObject, target: Path, name: str) -> int:
    """Returns the number of parameters."""
    is_encoder = config["model_type"] in bert.MODEL_TYPES
    writer = gguf.GGUFWriter(target, "bert" if is_encoder else _ARCHITECTURES[config["model_type"]])
    try:
        writer.add_name(name.rpartition("/")[2])
        card = metadata_load(folder / "README.md") if (folder / "README.md").exists() else None
        if languages := (card or {}).get("language"):
            writer.add_languages(
                [languages] if isinstance(languages, str) else [*map(str, languages)]
            )
        if is_encoder:
            return bert.write_encoder(folder, config, writer)
        tokenizer = TokenizerSource(folder, config)
        splitter = tokenizer.find_splitter(target)
        _write_architecture(writer, config)
        tokenizer.write(writer, splitter)
        return write_file(writer, [*_tensors(folder, config)])
    finally:
        writer.close()


def _rope(config: JSONObject) -> JSONObject:
    """Older files spread these settings over two keys."""
    old = {"rope_theta": config.get("rope_theta", 10_000)} | (config.get("rope_scaling") or {})
    rope: JSONObject = old | (config.get("rope_parameters") or {})
    return rope | {"rope_type": rope.get("rope_type") or rope.get("type") or "default"}


def _head_size(config: JSONObject) -> int:
    return int(config.get("head_dim") or config["hidden_size"] // config["num_attention_heads"])


def _key_heads(config: JSONObject) -> int:
    return int(config.get("num_key_value_heads") or config["num_attention_heads"])


def _write_architecture(writer: gguf.GGUFWriter, config: JSONObject) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(_key_heads(config))
    writer.add_key_length(_head_size(config))
    writer.add_value_length(_head_size(config))
    writer.add_rope_dimension_count(_head_size(config))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])
    if config["model_type"] == "smollm3":
        _check_unrotated_layers(config)
    rope = _rope(config)
    writer.add_rope_freq_base(rope["rope_theta"])
    if rope["rope_type"] == "linear":
        writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        writer.add_rope_scaling_factor(rope["factor"])
    elif rope["rope_type"] not in ("default", "llama3"):
        raise ValueError(f"its position scaling, {rope['rope_type']!r}, is not supported")


def _check_unrotated_layers(config: JSONObject) -> None:
    """llama.cpp leaves RoPE out of every fourth layer of SmolLM3, whatever the file says."""
    layers = range(1, config["num_hidden_layers"] + 1)
    expected = [int(layer % _SMOLLM3_LAYERS_PER_NOPE != 0) for layer in layers]
    interval = config.get("no_rope_layer_interval", _SMOLLM3_LAYERS_PER_NOPE)
    if interval != _SMOLLM3_LAYERS_PER_NOPE or config.get("no_rope_layers") not in (None, expected):
        raise ValueError("its no_rope_layers are not every fourth layer")


def _tensors(folder: Path, config: JSONObject) -> Iterator[Tensor]:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    heads = {"attn_q": config["num_attention_heads"], "attn_k": _key_heads(config)}
    for source_name, tensor in stored_tensors(folder):
        if source_name.endswith("rotary_emb.inv_freq"):
            continue
        name = names.get_name(source_name, try_suffixes=(".weight", ".bias"))
        if name is None or tensor.dtype not in TYPES:
            raise unsupported(source_name, tensor)
        yield _converted(name, tensor, heads.get(name.split(".")[-2]))
    if (rope := _rope(config))["rope_type"] == "llama3":
        factors = _llama3_factors(rope, _head_size(config))
        yield Tensor("rope_freqs.weight", factors.shape, TYPES["F32"], lambda: factors)


def _converted(name: str, tensor: LocalTensor, rotary_heads: int | None) -> Tensor:
    kind = TYPES[tensor.dtype]
    is_vector = len(tensor.shape) == 1

    def read() -> NDArray[Any]:
        rows = np.asarray(tensor.mmap_bytes()).reshape(tensor.shape[0], -1)
        if rotary_heads:
            # Hugging Face rotates a head's two halves against each other; llama.cpp, neighbours.
            halves = rows.reshape(rotary_heads, 2, -1, rows.shape[1])
            rows = np.ascontiguousarray(halves.swapaxes(1, 2))
        return gguf.dequantize(rows.reshape(-1), kind) if is_vector else rows

    return Tensor(name, tensor.shape, TYPES["F32"] if is_vector else kind, read)


def _llama3_factors(rope: JSONObject, head_size: int) -> NDArray[np.float32]:
    """Llama 3.1 slows long wavelengths by `factor`, keeps short ones, and blends those between."""
    wavelengths = 2 * np.pi * float(rope["rope_theta"]) ** (np.arange(0, head_size, 2) / head_size)
    turns = rope["original_max_position_embeddings"] / wavelengths
    low, high = rope["low_freq_factor"], rope["high_freq_factor"]
    kept = np.clip((turns - low) / (high - low), 0, 1)
    return np.asarray(1 / (kept + (1 - kept) / rope["factor"]), np.float32)
