"""A llama.cpp context that turns each sequence of tokens into one vector, or one score."""

import ctypes
from collections.abc import Iterable, Iterator, Sequence

import llama_cpp
import numpy as np
from numpy.typing import NDArray

from oam.core.errors import OamError
from oam.engine.cores import on_the_cores
from oam.engine.llama.library import take_error
from oam.engine.llama.weights import Weights
from oam.engine.machine import thread_count

MAX_TOKENS_KEY = "oam.encoder.max_tokens"
LOWER_CASE_KEY = "oam.encoder.lower_case"
TYPE_STRIDE_KEY = "oam.encoder.type_stride"
"""What is added to the id of a token of the second type."""

_PASS_TOKENS = 256
"""Short sequences share a pass up to this size. Attention costs the square of it."""
_PASS_SEQUENCES = 32

Vectors = NDArray[np.float32]


class Encoder:
    """For one thread at a time. The weights stay the caller's to close."""

    def __init__(self, weights: Weights, max_tokens: int) -> None:
        params = llama_cpp.llama_context_default_params()
        params.n_ctx = params.n_batch = params.n_ubatch = max(max_tokens, _PASS_TOKENS)
        params.n_seq_max = _PASS_SEQUENCES
        params.n_threads = params.n_threads_batch = thread_count()
        params.embeddings = params.kv_unified = params.no_perf = True
        take_error()
        context = llama_cpp.llama_init_from_model(weights.handle, params)
        if not context:
            raise OamError("model_unavailable", f"{weights.path}: cannot run ({take_error()})")
        batch = llama_cpp.llama_batch_ext_init(context)
        assert batch
        self._context, self._batch = context, batch
        if llama_cpp.llama_pooling_type(context) == llama_cpp.LLAMA_POOLING_TYPE_RANK:
            self.width = int(llama_cpp.llama_model_n_cls_out(weights.handle))
        else:
            self.width = int(llama_cpp.llama_model_n_embd_out(weights.handle))

    def encode(self, sequences: Sequence[Sequence[int]]) -> Vectors:
        """One row for each sequence."""
        rows = [row for group in _passes(sequences) for row in self._run(group)]
        return np.array(rows, np.float32).reshape(len(rows), self.width)

    @on_the_cores()
    def _run(self, sequences: Sequence[Sequence[int]]) -> list[Vectors]:
        context, batch, position = self._context, self._batch, llama_cpp.llama_pos()
        if memory := llama_cpp.llama_get_memory(context):  # an embedder may be a decoder
            llama_cpp.llama_memory_clear(memory, False)
        llama_cpp.llama_batch_ext_clear(batch)
        for slot, tokens in enumerate(sequences):
            for position.value, token in enumerate(tokens):
                index = llama_cpp.llama_batch_ext_add_token(batch, slot, token)
                if index < 0:
                    problem = f"the tokenizer gives token {token}, which the model does not have"
                    raise OamError("model_unavailable", problem)
                llama_cpp.llama_batch_ext_set_pos(batch, index, ctypes.byref(position))
                llama_cpp.llama_batch_ext_set_output_embd(batch, index, True)
        if llama_cpp.llama_process(context, llama_cpp.LLAMA_PROCESS_TYPE_DECODE, batch):
            raise OamError("generation_failed", f"llama.cpp failed: {take_error()}")
        rows = (llama_cpp.llama_get_embeddings_seq(context, slot) for slot in range(len(sequences)))
        return [np.ctypeslib.as_array(row, (self.width,)).copy() for row in rows]

    def close(self) -> None:
        llama_cpp.llama_batch_ext_free(self._batch)
        llama_cpp.llama_free(self._context)


def _passes(sequences: Iterable[Sequence[int]]) -> Iterator[list[Sequence[int]]]:
    group: list[Sequence[int]] = []
    for tokens in sequences:
        is_full = len(group) == _PASS_SEQUENCES or sum(map(len, group)) + len(tokens) > _PASS_TOKENS
        if group and is_full:
            yield group
            group = []
        group.append(tokens)
    if group:
        yield group
