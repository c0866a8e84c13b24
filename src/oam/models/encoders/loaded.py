"""What an embedder and a reranker share: a GGUF, loaded, with its tokenizer."""

import atexit
import os
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from itertools import pairwise
from pathlib import Path
from typing import ClassVar, Self

from tokenizers import Tokenizer

from oam.core.config import unaliased
from oam.core.errors import OamError
from oam.core.json import well_formed
from oam.engine.llama.encoder import (
    LOWER_CASE_KEY,
    MAX_TOKENS_KEY,
    TYPE_STRIDE_KEY,
    Encoder,
    Vectors,
)
from oam.engine.llama.metadata import Header, Kind, read_header
from oam.engine.llama.weights import Weights
from oam.models.leases import Hold
from oam.models.pool import ModelFile, pool
from oam.store.locate import obtain
from oam.store.reference import SYSTEM

ModelName = str | os.PathLike[str] | None

_TOKENIZER_KEY = "tokenizer.huggingface.json"
_MOST_TOKENS = 2048
"""Whatever a model takes: a pass holds all of a sequence, and its memory is set aside at once."""
_GROUP = 32
"""So many sequences are run before another thread gets its turn."""


class LoadedEncoder:
    """The pool loads it. Any thread may use it; each call blocks."""

    KIND: ClassVar[Kind]
    DEFAULT: ClassVar[str]
    VARIABLE: ClassVar[str]

    def __init__(self, name: str, path: Path) -> None:
        self.name = name
        header = read_header(path)
        if header.kind != self.KIND:
            problem = f"it is {header.kind}, and {self.KIND} is needed, such as {self.DEFAULT}"
            raise OamError("model_unavailable", f"{self.name}: {problem}")
        self.max_tokens = max_tokens_of(header)
        """How many it reads at once, its own marks included."""
        self._type_stride = _number(header, TYPE_STRIDE_KEY)
        self._is_lower_case = bool(_number(header, LOWER_CASE_KEY))
        self._lock, self._is_closed = threading.Lock(), False
        with ExitStack() as undone_on_failure:
            self._weights = Weights(path)
            undone_on_failure.callback(self._weights.close)
            document = self._weights.metadata(_TOKENIZER_KEY)
            self._tokenizer = Tokenizer.from_str(document).compile() if document else None
            self._encoder = Encoder(self._weights, self.max_tokens)
            undone_on_failure.callback(self._encoder.close)
            self._resources = undone_on_failure.pop_all()
        atexit.register(self.close)  # a GPU back end aborts at exit if its buffers are still held

    @classmethod
    def chosen(cls, model: ModelName) -> str:
        return unaliased(os.fspath(model or os.environ.get(cls.VARIABLE) or cls.DEFAULT))

    @classmethod
    def open(cls, model: ModelName = None) -> Hold[Self]:
        """Downloads and converts the model if need be."""
        name = cls.chosen(model)
        if name == SYSTEM or "://" in name:
            problem = f"{cls.KIND} on this machine is needed here, such as {cls.DEFAULT}"
            raise OamError("model_unavailable", f"{name}: {problem}")
        return pool.open_encoder(cls, ModelFile(*obtain(name)))

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            self._resources.close()
        atexit.unregister(self.close)

    def tokens(self, text: str, *, with_marks: bool = True) -> list[int]:
        """The marks are the tokens that the model wants around a text."""
        if self._tokenizer is None:
            with self._lock:
                self._check_open()
                return self._weights.tokenize(self._cleaned(text).encode(), add_special=with_marks)
        encoding = self._tokenizer.encode(
            self._cleaned(text), add_special_tokens=with_marks, padding=None, truncation=None
        )
        return list(encoding.ids)

    def _cleaned(self, text: str) -> str:
        text = well_formed(text).strip()
        return text.lower() if self._is_lower_case else text

    def _encode(
        self, sequences: Sequence[Sequence[int]], on_progress: Callable[[], None]
    ) -> list[Vectors]:
        rows: list[Vectors] = []
        for start in range(0, len(sequences), _GROUP):
            on_progress()
            with self._lock:
                self._check_open()
                rows.extend(self._encoder.encode(sequences[start : start + _GROUP]))
        return rows

    def _check_open(self) -> None:
        if self._is_closed:
            raise OamError("model_unavailable", f"{self.name}: it has been closed")


def checked_texts(texts: Sequence[str], what: str) -> Sequence[str]:
    if isinstance(texts, str | bytes):
        raise OamError("invalid_input", f"{what} must be a list of strings, not one string")
    texts = list(texts)
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            problem = f"must be a string, not {type(text).__name__}"
            raise OamError("invalid_input", f"{what}[{index}] {problem}")
    return texts


def windows(
    head: list[int], body: list[int], tail: list[int], max_tokens: int, *, truncate: bool
) -> list[list[int]]:
    """The body in as few even pieces as fit between head and tail, or else just its start."""
    room = max_tokens - len(head) - len(tail)
    if truncate or len(body) <= room:
        return [head + body[:room] + tail]
    count = -(-len(body) // room)
    cuts = [len(body) * index // count for index in range(count + 1)]
    return [head + body[start:end] + tail for start, end in pairwise(cuts)]


def _number(header: Header, key: str) -> int:
    return int((header.numbers.get(key) or (0,))[0])


def max_tokens_of(header: Header) -> int:
    return min(_number(header, MAX_TOKENS_KEY) or header.setting("context_length"), _MOST_TOKENS)
