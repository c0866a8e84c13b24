"""`embed` and `rerank`, on models that load at their first use and then stay loaded."""

# `inspect.signature` must work on these public functions, whose types are imported lazily.
from __future__ import annotations

import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

from oam.core.errors import OamError
from oam.models.encoders.results import Ranked
from oam.models.leases import Hold

if TYPE_CHECKING:
    from oam.engine.llama.encoder import Vectors
    from oam.models.encoders.loaded import LoadedEncoder, ModelName

_loaded: dict[tuple[type, str], Hold[Any]] = {}
_loading = threading.Lock()


def shared[E: LoadedEncoder](kind: type[E], model: ModelName = None) -> E:
    """The process's one `Embedder` or `Reranker` of this name. It is not for callers to close."""
    key = (kind, kind.chosen(model))
    with _loading:
        if key not in _loaded:
            _loaded[key] = kind.open(model)
        return cast(E, _loaded[key].model)


def embed(
    texts: str | Sequence[str], *, model: ModelName = None, truncate: bool = False
) -> Vectors:
    """A float32 vector of unit length for one text, or a matrix with a row for each of several.

    A text that is longer than the model reads at once gets the mean of its pieces' vectors, or
    with `truncate` the vector of its start.
    """
    from oam.models.encoders.embedder import Embedder  # loads llama.cpp

    is_one = isinstance(texts, str)
    listed = [texts] if isinstance(texts, str) else texts
    vectors = shared(Embedder, model).embed(listed, truncate=truncate).vectors
    return vectors[0] if is_one else vectors


def rerank(
    query: str,
    documents: Sequence[str],
    *,
    top: int | None = None,
    model: ModelName = None,
    truncate: bool = False,
) -> list[Ranked]:
    """The documents, or the `top` ones, with those that answer the query best first.

    A document that is longer than the model reads at once scores as its best piece, or with
    `truncate` as its start.
    """
    from oam.models.encoders.reranker import Reranker  # loads llama.cpp

    if top is not None and top < 0:
        raise OamError("usage", f"top must be 0 or more, not {top}")
    return shared(Reranker, model).rerank(query, documents, truncate=truncate).results[:top]
