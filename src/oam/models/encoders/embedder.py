"""Texts as vectors that lie close where the texts mean the same."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from oam.engine.llama.encoder import Vectors
from oam.models.encoders.loaded import LoadedEncoder, checked_texts, windows
from oam.store.reference import EMBEDDER


class Embeddings(NamedTuple):
    vectors: Vectors
    """A row of unit length for each text."""
    tokens: int
    """How many the model has read."""
    overlong: tuple[int, ...]
    """The indexes of the texts that were more than it reads at once."""


def normalized(vectors: Vectors) -> Vectors:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    unit = np.zeros_like(vectors)
    np.divide(vectors, lengths, out=unit, where=lengths > 0)
    return unit


class Embedder(LoadedEncoder):
    KIND = "an embedding model"
    DEFAULT = EMBEDDER
    VARIABLE = "OAM_EMBED_MODEL"

    @property
    def dimensions(self) -> int:
        return self._encoder.width

    def embed(
        self,
        texts: Sequence[str],
        *,
        truncate: bool = False,
        on_progress: Callable[[], None] = lambda: None,
    ) -> Embeddings:
        """A long text's vector is the mean of its pieces'; with `truncate`, that of its start.

        `on_progress` is called between passes, and may raise to stop the work.
        """
        texts = checked_texts(texts, "texts")
        sequences, owners, overlong = [], [], []
        head, tail = self._marks
        for index, text in enumerate(texts):
            body = self.tokens(text, with_marks=False)
            if len(head) + len(body) + len(tail) > self.max_tokens:
                overlong.append(index)
            for window in filter(
                None, windows(head, body, tail, self.max_tokens, truncate=truncate)
            ):
                sequences.append(window)
                owners.append(index)
        vectors = np.zeros((len(texts), self.dimensions), np.float32)
        for index, row in zip(owners, self._encode(sequences, on_progress), strict=True):
            vectors[index] += row
        return Embeddings(normalized(vectors), sum(map(len, sequences)), tuple(overlong))

    @cached_property
    def _marks(self) -> tuple[list[int], list[int]]:
        """Those before a text, and those after it."""
        marked, bare = self.tokens("a"), self.tokens("a", with_marks=False)
        start = marked.index(bare[0])
        return marked[:start], marked[start + len(bare) :]
