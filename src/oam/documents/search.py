"""Finds the passages that bear on a question. Texts and vectors stay in memory.

Each stage is slower and more exact than the last, and sees fewer passages: their words, then
their own vectors, then the reranker.
"""

from collections.abc import Sequence
from itertools import accumulate

import numpy as np

from oam.attachments.attachment import Content
from oam.documents import encoders
from oam.documents.passages import Passage, split
from oam.documents.terms import terms
from oam.documents.word_index import Scores, WordIndex
from oam.engine.llama.encoder import Vectors
from oam.models.encoders.embedder import Embedder
from oam.models.estimate import estimated_tokens
from oam.store.progress import ProgressBar

_PICKED_TOKENS = 7000
"""At most, however large the window: more takes a local model minutes to read."""
_PASSAGE_TOKENS = 200
_EMBEDDED = 400
_VECTOR_WEIGHT = 12
"""Makes a cosine count about as much as the words' score does."""
_RERANKED_FOR_MEANING, _RERANKED_FOR_SPELLING = 24, 8
_RERANKERS_PICKS = 4
"""It is sure of a passage that has the question's words, but ranks a paraphrase low."""


class Search:
    def __init__(self, contents: Sequence[Content]) -> None:
        self._passages = split(contents, _PASSAGE_TOKENS)
        self._terms = [terms(passage.text) for passage in self._passages]
        self._indexes: dict[Embedder, WordIndex] = {}
        self._vectors: dict[tuple[Embedder, int], Vectors] = {}

    def best_passages(self, question: str) -> list[Passage]:
        """As many as are worth reading, best first."""
        ranked = self._ranked(question)
        totals = accumulate(estimated_tokens(passage.text) for passage in ranked)
        return ranked[: sum(total <= _PICKED_TOKENS for total in totals)]

    def _ranked(self, question: str) -> list[Passage]:
        embedder, reranker = encoders.encoders(is_multilingual=self._is_multilingual(question))
        if embedder not in self._indexes:
            self._indexes[embedder] = WordIndex(self._terms, embedder)
        words, (vector,) = self._indexes[embedder], embedder.embed([question]).vectors

        by_words = words.by_meaning(question, vector)
        shortlist = _best(by_words, _EMBEDDED)
        by_vector = self._embedded(shortlist, embedder) @ vector
        scores = by_words[shortlist] + _VECTOR_WEIGHT * by_vector
        order = [shortlist[place] for place in _best(scores, _EMBEDDED)]

        spelled = _best(words.by_spelling(question), _RERANKED_FOR_SPELLING)
        candidates = [*dict.fromkeys(order[:_RERANKED_FOR_MEANING] + spelled)]
        texts = [self._passages[index].text for index in candidates]
        results = reranker.rerank(question, texts, truncate=True).results
        leading = [candidates[result.index] for result in results[:_RERANKERS_PICKS]]
        # Neither model tells one number or code from another, so the best match stays near the top.
        chosen = [*leading[:1], *spelled[:1], *leading, *order]
        return [self._passages[index] for index in dict.fromkeys(chosen)]

    def _is_multilingual(self, question: str) -> bool:
        if encoders.are_chosen():
            return False
        asked = terms(question)
        in_the_files = {word for own in self._terms for word in own if word in asked}
        return encoders.are_foreign(self._terms) or encoders.is_foreign(asked, in_the_files)

    def _embedded(self, indexes: Sequence[int], embedder: Embedder) -> Vectors:
        missing = [index for index in indexes if (embedder, index) not in self._vectors]
        with ProgressBar(missing, desc="Searching", unit="passage") as bar:
            for index in bar:
                (vector,) = embedder.embed([self._passages[index].text]).vectors
                self._vectors[embedder, index] = vector
        return np.array([self._vectors[embedder, index] for index in indexes])


def _best(scores: Scores, count: int) -> list[int]:
    return [int(index) for index in np.argsort(-scores, kind="stable")[:count]]
