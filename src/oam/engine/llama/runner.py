"""The llama.cpp context."""

import ctypes
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import llama_cpp
import numpy as np

from oam.core.errors import OamError
from oam.engine.cores import on_the_cores
from oam.engine.llama.cache_type import cache_type
from oam.engine.llama.library import take_error
from oam.engine.llama.weights import Weights
from oam.engine.machine import thread_count
from oam.engine.runner import BATCH_TOKENS, MAX_ROWS, Logits, Span, State

if TYPE_CHECKING:
    from oam.engine.llama.projector import Projector

_CELL_STEP = 256
_WHOLE_CONTEXT = -1
_ALL_LAYERS, _FORGETFUL_LAYERS = 0, llama_cpp.LLAMA_STATE_SEQ_FLAGS_PARTIAL_ONLY


class LlamaRunner:
    """Starts small and grows on demand: zeroing a full window takes longer than a short turn."""

    def __init__(
        self, weights: Weights, slots: int, window: int, projector: Projector | None = None
    ) -> None:
        self._projector = projector
        self.slots = slots
        self._window = window
        self.can_rewind = weights.can_rewind
        self.has_prefill_kernels = weights.kernels.can_switch
        self.sliding_window = weights.sliding_window
        self._weights = weights
        self._threads = thread_count()
        self.cache_type = cache_type()
        self._width = llama_cpp.llama_vocab_n_tokens(
            llama_cpp.llama_model_get_vocab(weights.handle)
        )
        self._cells = 0
        self._context: Any = None
        self._batch: Any = None
        self._memory: Any = None

    def reserve(self, cells: int) -> None:
        if cells <= self._cells:
            return
        kept = self.save(_WHOLE_CONTEXT) if self._context else None
        wanted = max(cells + _CELL_STEP, min(self._cells * 3 // 2, self._window))
        self.close()
        self._open(-(-wanted // _CELL_STEP) * _CELL_STEP)
        if kept is not None and not self.restore(_WHOLE_CONTEXT, kept):
            raise OamError("generation_failed", f"the context could not grow: {take_error()}")

    def _open(self, cells: int) -> None:
        params = llama_cpp.llama_context_default_params()
        params.n_ctx = cells
        params.n_batch = params.n_ubatch = BATCH_TOKENS
        params.n_outputs_max = MAX_ROWS
        params.n_seq_max = self.slots
        params.n_threads = params.n_threads_batch = self._threads
        params.type_k = params.type_v = self.cache_type.ggml_type
        params.kv_unified = True  # sequences share the cells of a common prefix
        params.swa_full = True  # a sliding window forgets only where its cells are needed again
        params.no_perf = True
        take_error()
        self._context = llama_cpp.llama_init_from_model(self._weights.handle, params)
        if not self._context:
            raise OamError(
                "model_unavailable",
                f"{self._weights.path}: cannot run with {cells} tokens of context ({take_error()});"
                " free some memory, or use a smaller --context-size or --model",
            )
        self._cells = cells
        self._batch = llama_cpp.llama_batch_ext_init(self._context)
        self._memory = llama_cpp.llama_get_memory(self._context)

    @on_the_cores()
    def decode(
        self, spans: Sequence[Span], *, for_prefill: bool = False
    ) -> list[dict[int, Logits]]:
        self._weights.kernels.use(for_prefill=for_prefill)
        batch, position = self._batch, llama_cpp.llama_pos()
        llama_cpp.llama_batch_ext_clear(batch)
        wanted: list[dict[int, int]] = []
        for span in spans:
            wanted.append({})
            if span.tile:
                assert self._projector
                self._projector.read(span.tile, self._context, span.slot, span.start - span.shift)
                continue
            for at, token in enumerate(span.tokens, span.start):
                index = llama_cpp.llama_batch_ext_add_token(batch, span.slot, token)
                assert index >= 0
                position.value = at - span.shift
                llama_cpp.llama_batch_ext_set_pos(batch, index, ctypes.byref(position))
                if at in span.rows:
                    llama_cpp.llama_batch_ext_set_output_logits(batch, index, True)
                    wanted[-1][at] = index
        if all(span.tile for span in spans):
            return [{} for _ in spans]
        if llama_cpp.llama_process(self._context, llama_cpp.LLAMA_PROCESS_TYPE_DECODE, batch):
            raise OamError("generation_failed", f"llama.cpp failed: {take_error()}")
        llama_cpp.llama_synchronize(self._context)
        return [{at: self._logits(index) for at, index in rows.items()} for rows in wanted]

    def _logits(self, index: int) -> Logits:
        row = llama_cpp.llama_get_logits_ith(self._context, index)
        return np.ctypeslib.as_array(row, (self._width,))

    def truncate(self, slot: int, length: int) -> None:
        if self._context:
            removed = llama_cpp.llama_memory_seq_rm(self._memory, slot, length, -1)
            assert removed

    def first_position(self, slot: int) -> int:
        first = llama_cpp.llama_memory_seq_pos_min(self._memory, slot)
        return first if first >= 0 else self._window  # none is left

    def checkpoint(self, slot: int) -> State:
        return self._state(slot, _FORGETFUL_LAYERS)

    def rewind(self, slot: int, length: int, checkpoint: State) -> None:
        if not self._set_state(slot, checkpoint, _FORGETFUL_LAYERS):
            raise OamError("generation_failed", f"a checkpoint does not fit: {take_error()}")
        self.truncate(slot, length)

    def copy(self, source: int, target: int, length: int) -> None:
        llama_cpp.llama_memory_seq_cp(self._memory, source, target, 0, length)

    def save(self, slot: int) -> State:
        return self._state(slot, _ALL_LAYERS)

    def restore(self, slot: int, state: State) -> bool:
        return self._set_state(slot, state, _ALL_LAYERS)

    def _state(self, slot: int, layers: int) -> State:
        context = self._context
        state = np.empty(llama_cpp.llama_state_seq_get_size_ext(context, slot, layers), np.uint8)
        size = llama_cpp.llama_state_seq_get_data_ext(
            context, _address(state), state.size, slot, layers
        )
        return state[:size]

    def _set_state(self, slot: int, state: State, layers: int) -> bool:
        read = llama_cpp.llama_state_seq_set_data_ext(
            self._context, _address(state), state.size, slot, layers
        )
        return bool(read)

    def close(self) -> None:
        if self._context:
            llama_cpp.llama_batch_ext_free(self._batch)
            llama_cpp.llama_free(self._context)
        self._context, self._cells = None, 0


def _address(state: State) -> Any:
    return state.ctypes.data_as(ctypes.POINTER(ctypes.c_uint8))
