"""Writes a BERT or XLM-RoBERTa model, for embedding or reranking, as a GGUF.

The file holds the model's own `tokenizer.json` in place of a vocabulary for llama.cpp, whose
WordPiece and Unigram differ from the originals on some text.
"""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from gguf.utility import LocalTensor
from numpy.typing import NDArray

from oam.core.files import read_json, read_text
from oam.core.json import JSONObject
from oam.engine.llama.encoder import LOWER_CASE_KEY, MAX_TOKENS_KEY, TYPE_STRIDE_KEY
from oam.store.safetensors import TYPES, Tensor, stored_tensors, unsupported, write_file
from oam.store.tokenizer import compiled_tokenizer

MODEL_TYPES = ("bert", "xlm-roberta")
POOLING_FILE = "1_Pooling/config.json"
SETTINGS_FILES = (
    *("modules.json", POOLING_FILE),
    *("sentence_bert_config.json", "config_sentence_transformers.json"),
)
_MODULES = ("Transformer", "Pooling", "Normalize")
_POOLINGS = {
    "mean": gguf.PoolingType.MEAN,
    "mean_tokens": gguf.PoolingType.MEAN,
    "cls": gguf.PoolingType.CLS,
    "cls_token": gguf.PoolingType.CLS,
}
_SCORING_LAYERS = {
    "pooler.dense": "cls",
    "classifier": "cls.output",
    "classifier.dense": "cls",
    "classifier.out_proj": "cls.output",
}
_WORDS, _TOKEN_TYPES, _POSITIONS = "token_embd.weight", "token_types.weight", "position_embd.weight"


def check_config(config: JSONObject) -> None:
    """Raises `ValueError` for a model that llama.cpp would run differently, or not at all."""
    for key, known in {"hidden_act": "gelu", "position_embedding_type": "absolute"}.items():
        if config.get(key, known) != known:
            raise ValueError(f"its {key} is {config[key]!r}, and only {known!r} is supported")
    (head, *_) = config.get("architectures") or ["Model"]
    if not (head.endswith("Model") or is_reranker(config)):
        raise ValueError(f"it is a {head}, and neither an embedding model nor a reranker")


def is_reranker(config: JSONObject) -> bool:
    heads = config.get("architectures") or ()
    is_classifier = any(head.endswith("ForSequenceClassification") for head in heads)
    return is_classifier and len(config.get("id2label", ())) == 1


def write_encoder(folder: Path, config: JSONObject, writer: gguf.GGUFWriter) -> int:
    """Returns the number of parameters."""
    compiled_tokenizer(folder / "tokenizer.json")
    tensors = {tensor.name: tensor for tensor in _tensors(folder, config)}
    words, token_types = tensors[_WORDS], tensors[_TOKEN_TYPES]
    if is_reranker(config) and token_types.shape[0] > 1:
        writer.add_uint32(TYPE_STRIDE_KEY, words.shape[0])
        tensors[_WORDS] = _with_second_type(words, token_types)

    positions = tensors[_POSITIONS].shape[0]
    settings = _settings(folder, "sentence_bert_config.json")
    stated = _settings(folder, "tokenizer_config.json").get("model_max_length")
    max_tokens = min(settings.get("max_seq_length") or stated or positions, positions)
    writer.add_uint32(MAX_TOKENS_KEY, max_tokens)
    writer.add_bool(LOWER_CASE_KEY, bool(settings.get("do_lower_case")))
    writer.add_context_length(positions)
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_layer_norm_eps(config["layer_norm_eps"])
    writer.add_causal_attention(False)
    writer.add_pooling_type(gguf.PoolingType.RANK if is_reranker(config) else _pooling(folder))
    writer.add_tokenizer_model("none")
    writer.add_string(gguf.Keys.Tokenizer.HF_JSON, read_text(folder / "tokenizer.json"))
    writer.add_vocab_size(tensors[_WORDS].shape[0])
    writer.add_token_type_count(token_types.shape[0])
    return write_file(writer, [*tensors.values()])


def _settings(folder: Path, name: str) -> Any:
    return read_json(folder / name) if (folder / name).exists() else {}


def _pooling(folder: Path) -> gguf.PoolingType:
    """By sentence-transformers' files. Without them, it takes the mean."""
    for module in _settings(folder, "modules.json"):
        if (kind := module["type"].rpartition(".")[2]) not in _MODULES:
            raise ValueError(f"its {kind} module is not supported")
        if kind == "Pooling" and not (folder / POOLING_FILE).exists():
            raise ValueError(f"{POOLING_FILE} is missing")
    if _settings(folder, "config_sentence_transformers.json").get("default_prompt_name"):
        raise ValueError("its default prompt is not supported")
    settings, prefix = _settings(folder, POOLING_FILE), "pooling_mode_"
    flagged = [k.removeprefix(prefix) for k, is_on in settings.items() if prefix in k and is_on]
    mode = str(settings.get("pooling_mode") or "+".join(flagged) or "mean")
    if mode not in _POOLINGS:
        raise ValueError(f"its pooling, {mode}, is not supported")
    return _POOLINGS[mode]


def _tensors(folder: Path, config: JSONObject) -> Iterator[Tensor]:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, config["num_hidden_layers"])
    # RoBERTa numbers its positions from just after the padding token.
    first_position = 0 if config["model_type"] == "bert" else config["pad_token_id"] + 1
    for source_name, tensor in stored_tensors(folder):
        layer, _, part = source_name.removeprefix("bert.").removeprefix("roberta.").rpartition(".")
        if part == "position_ids" or (layer in _SCORING_LAYERS and not is_reranker(config)):
            continue
        layer_name = _SCORING_LAYERS.get(layer) or names.get_name(layer)
        if layer_name is None or tensor.dtype not in TYPES:
            raise unsupported(source_name, tensor)
        name = f"{layer_name}.{part}"
        yield _widened(name, tensor, first_position if name == _POSITIONS else 0)


def _widened(name: str, tensor: LocalTensor, first_row: int) -> Tensor:
    def read() -> NDArray[Any]:
        values = gguf.dequantize(np.asarray(tensor.mmap_bytes()), TYPES[tensor.dtype])
        return values.reshape(tensor.shape)[first_row:]

    return Tensor(name, (tensor.shape[0] - first_row, *tensor.shape[1:]), TYPES["F32"], read)


def _with_second_type(words: Tensor, token_types: Tensor) -> Tensor:
    """llama.cpp adds the first token type to every token, but a reranker's document has the second.

    So each word gets one more row, which holds the difference as well.
    """

    def read() -> NDArray[Any]:
        rows, (first, second, *_) = words.read(), token_types.read()
        return np.concatenate([rows, rows + (second - first)])

    return words._replace(shape=(2 * words.shape[0], words.shape[1]), read=read)
