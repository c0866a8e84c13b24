"""A vision model's image encoder, through llama.cpp's mtmd."""

import ctypes
import functools
import io
import os
import threading
from pathlib import Path
from typing import Any

import llama_cpp
import PIL.Image
import xxhash
from llama_cpp import mtmd_cpp as mtmd

from oam.core.errors import OamError
from oam.core.images import Image
from oam.engine.llama.library import log_callback, take_error
from oam.engine.llama.weights import Weights
from oam.engine.machine import thread_count
from oam.engine.pictures import Tile, stand_ins
from oam.engine.runner import BATCH_TOKENS

mtmd.mtmd_helper_log_set(log_callback, ctypes.c_void_p(0))


class Projector:
    """Loads at the first image."""

    def __init__(self, path: Path, weights: Weights) -> None:
        self._path = path
        self._weights = weights
        self._loading = threading.Lock()
        self._context: Any = None
        self._prepared: tuple[Image, Any] | None = None
        self._layout = functools.lru_cache(maxsize=256)(self._measured)

    def laid_out(self, image: Image) -> tuple[list[int], dict[int, Tile]]:
        """The image's tokens, the model's markers included, and its tiles by where each starts."""
        tokens: list[int] = []
        tiles = {}
        with self._weights.lifetime.reading():
            layout = self._layout(_opened(image).size)
        for index, part in enumerate(layout):
            if isinstance(part, tuple):
                tiles[len(tokens)] = Tile(image, index, part[0])
                part = stand_ins(xxhash.xxh3_128_intdigest(image.jpeg, index), *part)
            tokens += part
        return tokens, tiles

    def read(self, tile: Tile, context: Any, slot: int, position: int) -> None:
        """Encode a tile, and run it through the model. Only on the runner's thread."""
        if not self._prepared or self._prepared[0] != tile.image:
            self._forget()
            picture = _opened(tile.image)
            self._prepared = tile.image, self._chunks(picture.size, picture.tobytes())
        chunk: Any = mtmd.mtmd_input_chunks_get(self._prepared[1], tile.index)
        start, end = llama_cpp.llama_pos(position), ctypes.pointer(llama_cpp.llama_pos())
        sequence = llama_cpp.llama_seq_id(slot)
        if mtmd.mtmd_helper_eval_chunk_single(
            self._context, context, chunk, start, sequence, BATCH_TOKENS, False, end
        ):
            raise OamError("generation_failed", f"the image could not be read: {take_error()}")

    def close(self) -> None:
        """Just before the weights close."""
        self._weights.lifetime.end()
        self._forget()
        if self._context:
            mtmd.mtmd_free(self._context)
            self._context = None

    def _forget(self) -> None:
        if self._prepared:
            mtmd.mtmd_input_chunks_free(self._prepared[1])
            self._prepared = None

    def _measured(self, size: tuple[int, int]) -> list[list[int] | tuple[int, int]]:
        """For each chunk, its tokens, or a tile's cells and positions."""
        chunks, parts = self._chunks(size, None), list[list[int] | tuple[int, int]]()
        for index in range(mtmd.mtmd_input_chunks_size(chunks)):
            chunk: Any = mtmd.mtmd_input_chunks_get(chunks, index)
            count = mtmd.mtmd_input_chunk_get_n_tokens(chunk)
            if mtmd.mtmd_input_chunk_get_type(chunk) == mtmd.MTMD_INPUT_CHUNK_TYPE_TEXT:
                unused = ctypes.pointer(ctypes.c_size_t())
                tokens: Any = mtmd.mtmd_input_chunk_get_tokens_text(chunk, unused)
                parts.append(tokens[:count])
            else:
                parts.append((count, mtmd.mtmd_input_chunk_get_n_pos(chunk)))
        mtmd.mtmd_input_chunks_free(chunks)
        if any(token < 0 for part in parts for token in part):
            raise self._mismatch("the model lacks its markers")
        return parts

    def _mismatch(self, cause: str) -> OamError:
        problem = f"does not work with {self._weights.path.name} ({cause})"
        return OamError("model_unavailable", f"{self._path}: {problem}")

    def _chunks(self, size: tuple[int, int], pixels: bytes | None) -> Any:
        """Without pixels, they serve only for counting."""
        context, marker = self._loaded(), mtmd.mtmd_default_marker()
        data: Any = ctypes.cast(ctypes.c_char_p(pixels), ctypes.POINTER(ctypes.c_uint8))
        bitmap: Any = mtmd.mtmd_bitmap_init(*size, data)
        chunks: Any = mtmd.mtmd_input_chunks_init()
        text = ctypes.pointer(mtmd.mtmd_input_text(marker, len(marker), False, True))
        failure = mtmd.mtmd_tokenize(context, chunks, text, (ctypes.c_void_p * 1)(bitmap), 1)
        mtmd.mtmd_bitmap_free(bitmap)
        if failure:
            mtmd.mtmd_input_chunks_free(chunks)
            raise OamError("invalid_request", f"the model cannot take this image: {take_error()}")
        return chunks

    def _loaded(self) -> Any:
        with self._loading:
            if not self._context:
                params = mtmd.mtmd_context_params_default()
                params.n_threads, params.print_timings, params.warmup = thread_count(), False, False
                take_error()
                path = os.fsencode(self._path)
                self._context = mtmd.mtmd_init_from_file(path, self._weights.handle, params)
                if not self._context:
                    raise self._mismatch(take_error())
        return self._context


def _opened(image: Image) -> PIL.Image.Image:
    return PIL.Image.open(io.BytesIO(image.jpeg))
