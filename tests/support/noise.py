"""Tiny models of random weights, with real architectures, vocabularies and chat templates."""

import hashlib
from pathlib import Path

import gguf

from support import architectures
from support.downloads import FOLDER, llama_cpp_file, one_at_a_time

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
    "qwen3.5": ("qwen35", "qwen35", "Qwen3.5-4B", QWEN),
    "llama3": ("llama", "llama-bpe", "meta-llama-Llama-3.2-3B-Instruct", []),
    "gemma4": ("gemma4", "gemma-4", "google-gemma-4-31B-it", []),
    "phi3": ("phi3", "phi-3", "microsoft-Phi-3.5-mini-instruct", []),
    # llama.cpp holds no vocabulary of the rest; each has another, with its own markers added.
    "qwen3-coder": ("llama", "gpt-2", "Qwen3-Coder", CHATML + QWEN),
    "lfm2.5": ("lfm2", "gpt-2", "LFM2.5-8B-A1B", LFM),
    "nemo": ("llama", "llama-spm", "mistralai-Mistral-Nemo-Instruct-2407", []),
    "ministral": ("llama", "gpt-2", "mistralai-Ministral-3-14B-Reasoning-2512", MISTRAL),
    "gpt-oss": ("gpt-oss", "gpt-2", "openai-gpt-oss-120b", HARMONY),
}


@one_at_a_time
def noise_model(name):
    sources = Path(__file__).read_bytes() + Path(architectures.__file__).read_bytes()
    recipe = hashlib.sha256(sources).hexdigest()[:8]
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
    architectures.add_weights(writer, len(tokens), context_length=8192)
    architectures.finish(writer)


def byte_model(path, architecture, context_length=8192, markers=(), **options):
    """Its tokens are the 256 bytes and then ChatML's markers, so it is written and loaded at once.

    `sampling` is for the header's `general.sampling` keys. The rest go to the writer.
    """
    sampling = options.pop("sampling", {})
    writer = gguf.GGUFWriter(path, architecture, **options)
    markers = [*reversed(CHATML), "<unk>", *markers]
    writer.add_tokenizer_model("llama")
    writer.add_token_list([*(f"<0x{byte:02X}>" for byte in range(256)), *markers])
    writer.add_token_types([gguf.TokenType.BYTE] * 256 + [gguf.TokenType.CONTROL] * len(markers))
    writer.add_eos_token_id(256)
    writer.add_bos_token_id(257)
    writer.add_unk_token_id(258)
    writer.add_add_space_prefix(False)
    for key, value in sampling.items():
        add = writer.add_int32 if isinstance(value, int) else writer.add_float32
        add(f"general.sampling.{key}", value)
    architectures.add_weights(writer, 256 + len(markers), context_length)
    architectures.finish(writer)
    return path
