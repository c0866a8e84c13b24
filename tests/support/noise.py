"""Tiny models of random weights, with real vocabularies and real chat templates."""

import hashlib
from pathlib import Path

import gguf
import numpy as np

from support.downloads import FOLDER, llama_cpp_file

WIDTH, HEADS = 32, 2
CHATML = ["<|im_start|>", "<|im_end|>"]
QWEN = ["<tool_call>", "</tool_call>", "<tool_response>", "</tool_response>", "<think>", "</think>"]
LFM = [*CHATML, "<|tool_call_start|>", "<|tool_call_end|>"]
MISTRAL = ["[INST]", "[/INST]", "[TOOL_CALLS]", "[ARGS]", "[TOOL_RESULTS]", "[/TOOL_RESULTS]"]
HARMONY = [
    f"<|{name}|>" for name in ["start", "end", "message", "channel", "constrain", "call", "return"]
]
MODELS = {  # architecture, vocabulary, template, markers that the vocabulary's file lacks
    "qwen3": ("qwen3", "qwen2", "Qwen-Qwen3-0.6B", QWEN),
    # Without its markers, so that markers as plain text are tried too.
    "qwen2.5": ("llama", "qwen2", "Qwen-Qwen2.5-7B-Instruct", []),
    "qwen3.5": ("llama", "qwen35", "Qwen3.5-4B", QWEN),
    "llama3": ("llama", "llama-bpe", "meta-llama-Llama-3.2-3B-Instruct", []),
    "gemma4": ("llama", "gemma-4", "google-gemma-4-31B-it", []),
    "phi3": ("llama", "phi-3", "microsoft-Phi-3.5-mini-instruct", []),
    # llama.cpp holds no vocabulary of the rest; each has another, with its own markers added.
    "qwen3-coder": ("llama", "gpt-2", "Qwen3-Coder", CHATML + QWEN),
    "lfm2.5": ("llama", "gpt-2", "LFM2.5-8B-A1B", LFM),
    "nemo": ("llama", "llama-spm", "mistralai-Mistral-Nemo-Instruct-2407", []),
    "ministral": ("llama", "gpt-2", "mistralai-Ministral-3-14B-Reasoning-2512", MISTRAL),
    "gpt-oss": ("llama", "gpt-2", "openai-gpt-oss-120b", HARMONY),
}


def noise_model(name):
    recipe = hashlib.sha256(Path(__file__).read_bytes()).hexdigest()[:8]
    path = FOLDER / f"noise-{name}-{recipe}.gguf"
    if not path.exists():
        _write(path.with_suffix(".part"), name)
        path.with_suffix(".part").rename(path)
    return path


def _write(path, name):
    architecture, vocabulary, template, markers = MODELS[name]
    writer = gguf.GGUFWriter(path, architecture)
    fields = gguf.GGUFReader(llama_cpp_file(f"ggml-vocab-{vocabulary}.gguf")).fields
    tokenizer = {key: field.contents() for key, field in fields.items() if "tokenizer.ggml" in key}
    tokens, types = tokenizer["tokenizer.ggml.tokens"], tokenizer["tokenizer.ggml.token_type"]
    for marker in [marker for marker in markers if marker not in tokens]:
        tokens.append(marker)
        kind = gguf.TokenType.USER_DEFINED if marker in QWEN else gguf.TokenType.CONTROL
        types.append(kind.value)
    for key, value in tokenizer.items():
        writer.add_key_value(key, value, *fields[key].types)
    writer.add_chat_template(llama_cpp_file(f"{template}.jinja").read_text())
    writer.add_context_length(8192)
    writer.add_embedding_length(WIDTH)
    writer.add_block_count(1)
    writer.add_feed_forward_length(WIDTH)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(HEADS)
    writer.add_layer_norm_rms_eps(1e-6)

    random = np.random.default_rng(7)
    shapes = {"token_embd": (len(tokens), WIDTH), "output": (len(tokens), WIDTH)}
    for part in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down"):
        shapes[f"blk.0.{part}"] = (WIDTH, WIDTH)
    for tensor, shape in shapes.items():
        writer.add_tensor(f"{tensor}.weight", random.normal(0, 0.2, shape).astype(np.float16))
    norms = dict.fromkeys(("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"), WIDTH)
    if architecture == "qwen3":
        norms |= dict.fromkeys(("blk.0.attn_q_norm", "blk.0.attn_k_norm"), WIDTH // HEADS)
    for tensor, size in norms.items():
        writer.add_tensor(f"{tensor}.weight", np.ones(size, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
