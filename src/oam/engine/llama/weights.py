"""A GGUF file, loaded."""

import ctypes
import os
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import llama_cpp

from oam.core.errors import OamError
from oam.engine.llama.kernels import Kernels
from oam.engine.llama.library import take_error, unloadable
from oam.engine.llama.lifetime import Lifetime
from oam.engine.llama.metadata import tensor_starts
from oam.engine.vocabulary import Vocabulary

_MAX_PIECE_BYTES = 16 * 1024
_MAX_KEY_BYTES = 127


class Weights:
    """With `vocabulary_only`, reads the metadata and the tokenizer and nothing else.

    `overrides` take the place of the header's own counts. `gpu_layers` is all of them if negative.
    """

    def __init__(
        self,
        path: Path,
        *,
        vocabulary_only: bool = False,
        gpu_layers: int = -1,
        overrides: Mapping[str, int] | None = None,
    ) -> None:
        params = llama_cpp.llama_model_default_params()
        params.vocab_only = vocabulary_only
        params.n_gpu_layers = gpu_layers
        if overrides:
            params.kv_overrides = _override_array(overrides)
        take_error()
        handle = llama_cpp.llama_model_load_from_file(os.fsencode(path), params)
        if not handle:
            raise unloadable(path)
        self.path = path
        self.handle = handle
        self.lifetime = Lifetime()
        vocab = llama_cpp.llama_model_get_vocab(handle)
        assert vocab
        self._vocab = vocab

    def close(self) -> None:
        self.lifetime.end()
        llama_cpp.llama_model_free(self.handle)

    def metadata(self, key: str) -> str | None:
        size = llama_cpp.llama_model_meta_val_str(self.handle, key.encode(), b"", 0)
        if size < 0:
            return None
        text = ctypes.create_string_buffer(size + 1)
        llama_cpp.llama_model_meta_val_str(self.handle, key.encode(), text, size + 1)
        return text.value.decode(errors="replace")

    @cached_property
    def kernels(self) -> Kernels:
        return Kernels(self.handle, tensor_starts(self.path))

    @property
    def can_rewind(self) -> bool:
        """Recurrent layers keep one state for a whole sequence, so its end cannot be cut off."""
        is_recurrent = llama_cpp.llama_model_is_recurrent(self.handle)
        return not (is_recurrent or llama_cpp.llama_model_is_hybrid(self.handle))

    @property
    def sliding_window(self) -> int:
        return int(llama_cpp.llama_model_n_swa(self.handle))

    def tokenize(self, text: bytes, *, add_special: bool = False) -> list[int]:
        """Leaves control tokens unparsed, but not user-defined ones: see `Vocabulary`."""
        room = 3 * len(text) + 4  # SentencePiece spells a space in three bytes
        tokens = (llama_cpp.llama_token * room)()
        with self.lifetime.reading():
            count = llama_cpp.llama_tokenize(
                self._vocab, text, len(text), tokens, room, add_special, False
            )
        assert count >= 0
        return list(tokens[:count])

    def vocabulary(self) -> Vocabulary:
        vocab = self._vocab
        size = llama_cpp.llama_vocab_n_tokens(vocab)
        if not size:
            raise OamError("model_unavailable", f"{self.path}: holds no tokenizer")
        buffer = ctypes.create_string_buffer(_MAX_PIECE_BYTES)
        pieces, special, user_defined, trims_after = [], [], set(), set()
        for token in range(size):
            length = llama_cpp.llama_token_to_piece(vocab, token, buffer, len(buffer), 0, True)
            piece = ctypes.string_at(buffer, max(length, 0))
            pieces.append(piece)
            attributes = llama_cpp.llama_vocab_get_attr(vocab, token)
            if attributes == llama_cpp.LLAMA_TOKEN_ATTR_NORMAL:
                continue
            if attributes & (
                llama_cpp.LLAMA_TOKEN_ATTR_CONTROL | llama_cpp.LLAMA_TOKEN_ATTR_UNKNOWN
            ):
                special.append(token)
            elif attributes & llama_cpp.LLAMA_TOKEN_ATTR_USER_DEFINED and _is_bracketed(piece):
                special.append(token)
                user_defined.add(token)
            if attributes & llama_cpp.LLAMA_TOKEN_ATTR_RSTRIP:
                trims_after.add(token)
        begin, end = llama_cpp.llama_vocab_bos(vocab), llama_cpp.llama_vocab_eos(vocab)
        ends = [token for token in special if llama_cpp.llama_vocab_is_eog(vocab, token)]
        if end >= 0:
            ends.insert(0, end)
        if not ends:
            raise OamError("model_unavailable", f"{self.path}: has no token that ends a reply")
        infill = (
            llama_cpp.llama_vocab_fim_pre(vocab),
            llama_cpp.llama_vocab_fim_suf(vocab),
            llama_cpp.llama_vocab_fim_mid(vocab),
        )
        return Vocabulary(
            pieces,
            self.tokenize,
            special={*special, *ends},
            user_defined=user_defined,
            ends=list(dict.fromkeys(ends)),
            begin=begin if begin >= 0 else None,
            adds_begin=llama_cpp.llama_vocab_get_add_bos(vocab),
            trims_after=trims_after,
            infill=infill if {*infill} <= {*special} else (),
        )


def _override_array(overrides: Mapping[str, int]) -> Any:
    array = (llama_cpp.llama_model_kv_override * (len(overrides) + 1))()  # an empty key ends it
    for entry, (key, value) in zip(array, overrides.items(), strict=False):
        entry.tag, entry.key = llama_cpp.LLAMA_KV_OVERRIDE_TYPE_INT, key.encode()[:_MAX_KEY_BYTES]
        entry.value.val_i64 = value
    return array


def _is_bracketed(piece: bytes) -> bool:
    return piece[:1] + piece[-1:] in (b"<>", b"[]")
