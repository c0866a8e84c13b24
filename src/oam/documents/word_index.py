"""Scores passages by their words alone.

Each distinct word is embedded once, which on a few hundred pages takes a tenth of the time that
the passages would, and hardly more on thousands.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from oam.documents.terms import terms
from oam.engine.llama.encoder import Vectors
from oam.models.encoders.embedder import Embedder

_MOST_EMBEDDED_WORDS = 16_000
"""The most frequent. The rest, like numbers, are found only as they are written."""
_LONGEST_WORD = 32
_RARITY_DAMPING = 20
"""As if a question's word stood in so many more passages, so that no one word decides."""
_NEAREST_WORD_WEIGHT = 0.5

Scores = NDArray[np.floating]
"""One for each passage."""


class WordIndex:
    def __init__(self, passages: Sequence[Sequence[str]], embedder: Embedder) -> None:
        """Each passage is given as its terms."""
        self._passages, self._embedder = passages, embedder
        self._counts = Counter(word for passage in passages for word in passage)
        words = [word for word, _ in self._counts.most_common() if _has_meaning(word)]
        words = ["", *words[:_MOST_EMBEDDED_WORDS]]  # every passage has the empty word
        vectors = embedder.embed(words).vectors
        self._center = vectors.mean(axis=0)  # what all single words have in common
        self._word_vectors = _unit(vectors - self._center)
        self._word_vectors[0] = 0

        ids = {word: index for index, word in enumerate(words)}
        rows = [np.array([0, *(ids[w] for w in passage if w in ids)]) for passage in passages]
        self._ids = np.concatenate(rows)
        self._starts = np.cumsum([0, *map(len, rows[:-1])])
        rarities = np.array([self._rarity(word) for word in words], np.float32)
        sums = [rarities[row] @ self._word_vectors[row] for row in rows]
        self._passage_vectors = _unit(np.array(sums))

    def by_meaning(self, question: str, question_vector: Vectors) -> Scores:
        """How near a passage's words are to the question: together, and one by one."""
        words = [*filter(_has_meaning, terms(question))]
        nearest = np.zeros(len(self._passages))
        vectors = _unit(self._embedder.embed(words).vectors - self._center)
        for word, vector in zip(words, vectors, strict=True):
            similarities = (self._word_vectors @ vector)[self._ids]
            best = np.maximum.reduceat(similarities, self._starts)
            nearest += best * self._rarity(word, _RARITY_DAMPING)
        together = self._passage_vectors @ question_vector
        return _standardized(together) + _NEAREST_WORD_WEIGHT * _standardized(nearest)

    def by_spelling(self, question: str) -> Scores:
        """The rare words that a passage shares with the question: names, codes and numbers."""
        weights = {word: self._rarity(word) for word in terms(question)}
        return np.array([sum(weights.get(word, 0.0) for word in p) for p in self._passages])

    def _rarity(self, word: str, damping: int = 1) -> float:
        return float(np.log((len(self._passages) + damping) / (self._counts[word] + damping)))


def _standardized(scores: Scores) -> Scores:
    """So that scores of different kinds can be added."""
    return np.asarray((scores - scores.mean()) / (scores.std() or 1))


def _has_meaning(word: str) -> bool:
    return len(word) <= _LONGEST_WORD and not any(map(str.isdigit, word))


def _unit(vectors: Vectors) -> Vectors:
    lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
    return np.asarray(vectors / np.where(lengths > 0, lengths, 1), np.float32)
