"""Documents in the order of how well they answer a query."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from oam.core.errors import OamError
from oam.models.encoders.loaded import LoadedEncoder, checked_texts, windows
from oam.models.encoders.results import Ranked
from oam.store.reference import RERANKER


class Ranking(NamedTuple):
    results: list[Ranked]
    """Best first."""
    tokens: int
    """How many the model has read."""


class Reranker(LoadedEncoder):
    KIND = "a reranker"
    DEFAULT = RERANKER
    VARIABLE = "OAM_RERANK_MODEL"

    def rerank(
        self,
        query: str,
        documents: Sequence[str],
        *,
        truncate: bool = False,
        on_progress: Callable[[], None] = lambda: None,
    ) -> Ranking:
        """A long document scores as its best piece; with `truncate`, as its start.

        The query may take half of what the model reads at once. `truncate` cuts it to that.
        """
        if not isinstance(query, str):
            problem = f"the query must be a string, not {type(query).__name__}"
            raise OamError("invalid_input", problem)
        documents = checked_texts(documents, "documents")
        asked, most = self.tokens(query, with_marks=False), self.max_tokens // 2
        if len(asked) > most and not truncate:
            problem = f"the query takes {len(asked)} tokens, and {self.name} reads {most}"
            raise OamError("context_size_exceeded", problem)
        before, between, after = self._marks()
        head = before + asked[:most] + between
        sequences, owners = [], []
        for index, document in enumerate(documents):
            body = [token + self._type_stride for token in self.tokens(document, with_marks=False)]
            for window in windows(head, body, after, self.max_tokens, truncate=truncate):
                sequences.append(window)
                owners.append(index)
        scores = [float("-inf")] * len(documents)
        for index, row in zip(owners, self._encode(sequences, on_progress), strict=True):
            scores[index] = max(scores[index], float(row[0]))
        results = [Ranked(index, scores[index], text) for index, text in enumerate(documents)]
        results.sort(key=lambda result: -result.score)
        return Ranking(results, sum(map(len, sequences)))

    def _marks(self) -> tuple[list[int], list[int], list[int]]:
        """Those before the query, between it and the document, and after that."""
        if self._tokenizer is None:
            problem = "its GGUF does not say how a pair is read; name its safetensors repository"
            raise OamError("model_unavailable", f"{self.name}: {problem}")
        pair = self._tokenizer.encode(("a", "b"), padding=None, truncation=None)
        ids = list(pair.ids)
        (first,), (second,) = (self.tokens(text, with_marks=False) for text in "ab")
        query_at, document_at = ids.index(first), ids.index(second)
        typed = [
            id_ + self._type_stride * kind for id_, kind in zip(ids, pair.type_ids, strict=True)
        ]
        return typed[:query_at], typed[query_at + 1 : document_at], typed[document_at + 1 :]
