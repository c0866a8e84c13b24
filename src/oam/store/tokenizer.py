"""Turns a Hugging Face tokenizer into GGUF metadata, and proves that the two agree."""

from pathlib import Path

import gguf
from tokenizers import CompiledTokenizer, Tokenizer

from oam.core.errors import OamError
from oam.core.files import read_json, read_text
from oam.core.json import JSONObject
from oam.engine.llama.weights import Weights

# llama.cpp knows word-splitting rules by name alone. These are the ones that Llama-shaped
# models use; the first that splits the probe as the original does is the right one.
_SPLITTERS = ("smollm", "llama-bpe", "qwen2", "tekken", "gpt-2", "gpt-4o", "falcon", "deepseek-llm")
_PROBE = (
    "The harbour's 3 cranes weren't idle; SHE'LL count 1234567 crates by 09:45 (ca. 12.5%).\n\n"
    'def total(rows):\n\tif rows == []:\r\n        return {"sum": -0.75, "ok": [1, 22, 333]}\n'
    "Grüße aus Köln, ça va? Привет, мир! 東京の天気は晴れ。 مرحبا 🙂🚀 camelCaseName   x2y  7 "
    "a/b//c...!!\n \n end.\n/path $5 #tag <b>bold</b>   "
)


def compiled_tokenizer(path: Path) -> CompiledTokenizer:
    try:
        return Tokenizer.from_file(str(path)).compile()
    except Exception as error:  # the library raises nothing narrower
        raise ValueError(f"{path.name}: {error}") from None


class TokenizerSource:
    """The tokenizer files of a model folder."""

    def __init__(self, folder: Path, config: JSONObject) -> None:
        self._path = folder / "tokenizer.json"
        self._config = config
        self._document = read_json(self._path)
        settings = folder / "tokenizer_config.json"
        self._settings = read_json(settings) if settings.exists() else {}
        template = folder / "chat_template.jinja"
        self._template = read_text(template) if template.exists() else None
        model = self._document["model"]
        if model.get("type", "BPE") != "BPE":
            raise ValueError(f"its tokenizer is {model['type']}, and only BPE can be converted")
        self._is_sentencepiece = bool(model.get("byte_fallback"))
        self._merges = [m.split(" ") if isinstance(m, str) else m for m in model["merges"]]
        self._added = {token["id"]: token for token in self._document.get("added_tokens", ())}
        self._ids = model["vocab"] | {token["content"]: i for i, token in self._added.items()}
        self._original = compiled_tokenizer(self._path)

    def find_splitter(self, scratch: Path) -> str:
        expected = list(self._original.encode(_PROBE, add_special_tokens=False).ids)
        for splitter in ("default", "no-space") if self._is_sentencepiece else _SPLITTERS:
            writer = gguf.GGUFWriter(scratch, "llama")
            self.write(writer, splitter)
            writer.write_header_to_file()
            writer.write_kv_data_to_file()
            writer.close()
            weights = Weights(scratch, vocabulary_only=True)
            tokens = weights.tokenize(_PROBE.encode())
            weights.close()
            if tokens == expected:
                return splitter
        raise OamError(
            "model_unavailable",
            f"{self._path}: llama.cpp would split text differently; use a GGUF of this model",
        )

    def write(self, writer: gguf.GGUFWriter, splitter: str) -> None:
        texts = {index: text for text, index in self._ids.items()}
        size = self._config["vocab_size"]
        writer.add_token_list([texts.get(index, f"[PAD{index}]") for index in range(size)])
        writer.add_token_types([self._type(index, texts.get(index)) for index in range(size)])
        if self._is_sentencepiece:
            writer.add_tokenizer_model("llama")
            writer.add_add_space_prefix(splitter != "no-space")
            # SentencePiece joins the pair whose result scores highest: the earliest merge.
            ranks = {"".join(pair): -rank for rank, pair in reversed([*enumerate(self._merges)])}
            writer.add_token_scores([float(ranks.get(texts.get(i, ""), -1e9)) for i in range(size)])
        else:
            writer.add_tokenizer_model("gpt2")
            writer.add_tokenizer_pre(splitter)
            writer.add_token_merges([" ".join(pair) for pair in self._merges])

        begin, end = self._special("bos"), self._special("eos")
        if begin is not None:
            writer.add_bos_token_id(begin)
        if end is not None:
            writer.add_eos_token_id(end)
        writer.add_add_bos_token(list(self._original.encode("a").ids)[:1] == [begin])
        template = self._template or self._settings.get("chat_template")
        if isinstance(template, list):
            template = {entry["name"]: entry["template"] for entry in template}.get("default")
        if template:
            writer.add_chat_template(template)

    def _type(self, index: int, text: str | None) -> int:
        if text is None:
            return gguf.TokenType.UNUSED
        if index in self._added:
            is_control = self._added[index].get("special")
            return gguf.TokenType.CONTROL if is_control else gguf.TokenType.USER_DEFINED
        is_byte = self._is_sentencepiece and len(text) == 6 and text.startswith("<0x")
        return gguf.TokenType.BYTE if is_byte else gguf.TokenType.NORMAL

    def _special(self, role: str) -> int | None:
        named = self._settings.get(f"{role}_token")
        token = self._ids.get(named["content"] if isinstance(named, dict) else named)
        token = self._config.get(f"{role}_token_id") if token is None else token
        return token[0] if isinstance(token, list) else token
