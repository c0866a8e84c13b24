"""Chooses the embedder and the reranker for a search: the English ones, or the multilingual."""

import os
from collections.abc import Collection, Sequence

from oam.models.encoders.embedder import Embedder
from oam.models.encoders.functions import shared
from oam.models.encoders.reranker import Reranker
from oam.store.reference import EMBEDDER, MULTILINGUAL_EMBEDDER, MULTILINGUAL_RERANKER

_SHORTEST_TELLING_WORD = 4
"""Shorter ones in ASCII are in the English vocabulary whatever their language."""
_FEWEST_UNKNOWN_WORDS = 2
_SAMPLED_PASSAGES = 200
_MOST_FOREIGN_SHARE = 0.25


def is_foreign(words: Sequence[str], known: Collection[str] = ()) -> bool:
    """Whether the English model would spell half of these words out in pieces.

    It knows no word that is not in ASCII. The `known` ones count as English.
    """
    english = shared(Embedder, EMBEDDER)
    telling = [word for word in words if _tells_its_language(word)]
    unknown = sum(
        not word.isascii() or len(english.tokens(word, with_marks=False)) > 1
        for word in telling
        if word not in known
    )
    return unknown >= max(_FEWEST_UNKNOWN_WORDS, len(telling) / 2)


def _tells_its_language(word: str) -> bool:
    return not word.isascii() or (word.isalpha() and len(word) >= _SHORTEST_TELLING_WORD)


def are_foreign(passages: Sequence[Sequence[str]]) -> bool:
    sample = passages[:: len(passages) // _SAMPLED_PASSAGES + 1]
    return sum(map(is_foreign, sample)) > _MOST_FOREIGN_SHARE * len(sample)


def are_chosen() -> bool:
    """By the user, so that there is nothing to find out."""
    return all(os.environ.get(kind.VARIABLE) for kind in (Embedder, Reranker))


def encoders(*, is_multilingual: bool) -> tuple[Embedder, Reranker]:
    if not is_multilingual:
        return shared(Embedder), shared(Reranker)
    embedder = os.environ.get(Embedder.VARIABLE) or MULTILINGUAL_EMBEDDER
    reranker = os.environ.get(Reranker.VARIABLE) or MULTILINGUAL_RERANKER
    return shared(Embedder, embedder), shared(Reranker, reranker)
