"""Embeddings, in OpenAI's dialect and in Ollama's two, and reranking in Cohere's and Jina's."""

import base64
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any, Literal

from msgspec import Meta, Struct

from oam.core.json import JSON, JSONObject
from oam.core.turn import Positive
from oam.server.codecs.fields import BODY, fault, parse, texts_of
from oam.server.codecs.ollama_options import keep_alive_seconds, unapplied_options
from oam.server.codecs.writing import nanoseconds, new_id
from oam.server.exchange import DEFAULT_MODEL
from oam.server.settings import MAX_TEXTS

if TYPE_CHECKING:
    from oam.engine.llama.encoder import Vectors
    from oam.models.encoders.embedder import Embedder
    from oam.models.encoders.loaded import LoadedEncoder
    from oam.models.encoders.reranker import Reranker

_DECIMALS = 9
"""Written out as doubles, the numbers would take twice the bytes and say no more."""

OnProgress = Callable[[], None]


class _Request(Struct, kw_only=True):
    model: str = DEFAULT_MODEL
    keep_alive: float | str | None = None


class _Embeddings(_Request, kw_only=True):
    input: JSON
    dimensions: Positive | None = None
    encoding_format: Literal["float", "base64"] = "float"


class _OllamaEmbed(_Request, kw_only=True):
    input: JSON = ""
    prompt: str = ""
    dimensions: Annotated[int, Meta(ge=0)] = 0
    truncate: bool = True
    options: JSONObject = {}


class _Rerank(_Request, kw_only=True):
    query: str
    documents: Annotated[list[JSON], Meta(max_length=MAX_TEXTS)]
    top_n: Positive | None = None
    return_documents: bool = False


class _Document(Struct):
    text: str


class VectorCodec(ABC):
    """Made from a request's body, which it checks."""

    def __init__(self, request: _Request) -> None:
        self.model = request.model
        self.keep_alive_seconds = keep_alive_seconds(request.keep_alive)
        self.warnings: list[str] = []

    def kind(self) -> type[LoadedEncoder]:
        from oam.models.encoders.embedder import Embedder  # loads llama.cpp

        return Embedder

    @abstractmethod
    def answer(self, encoder: Any, on_progress: OnProgress, /) -> JSONObject:
        """Blocks. The encoder is of that kind."""

    def _note_overlong(self, overlong: tuple[int, ...], embedder: Embedder, fate: str) -> None:
        if overlong:
            longer = f"texts of more than {embedder.max_tokens} tokens {fate}"
            self.warnings.append(f"{longer}: {', '.join(map(str, overlong))}")


class EmbeddingsCodec(VectorCodec):
    def __init__(self, document: JSONObject) -> None:
        self._request = request = parse(document, _Embeddings, BODY)
        super().__init__(request)
        self._texts = texts_of(request.input, BODY.at("input"), most=MAX_TEXTS)
        if not self._texts:
            raise fault("invalid_value", BODY.at("input"), "it cannot be empty")

    def answer(self, embedder: Embedder, on_progress: OnProgress) -> JSONObject:
        _check_dimensions(self._request.dimensions, embedder)
        vectors, tokens, overlong = embedder.embed(self._texts, on_progress=on_progress)
        self._note_overlong(overlong, embedder, "got the mean of their pieces")
        vectors = _shortened(vectors, self._request.dimensions)
        rows: list[JSON]
        if self._request.encoding_format == "base64":
            rows = [base64.b64encode(row.tobytes()).decode() for row in vectors.astype("<f4")]
        else:
            rows = _listed(vectors)
        data = [{"object": "embedding", "index": i, "embedding": row} for i, row in enumerate(rows)]
        usage = {"prompt_tokens": tokens, "total_tokens": tokens}
        return {"object": "list", "data": data, "model": self.model, "usage": usage}


class OllamaEmbedCodec(VectorCodec):
    """`is_single` is the older /api/embeddings, which takes one `prompt`."""

    def __init__(self, document: JSONObject, *, is_single: bool = False) -> None:
        self._request = request = parse(document, _OllamaEmbed, BODY)
        super().__init__(request)
        given = request.prompt if is_single else request.input
        self._texts = [] if given == "" else texts_of(given, BODY.at("input"), most=MAX_TEXTS)
        self._is_single = is_single
        self._began = time.monotonic()
        self.warnings += unapplied_options(request.options)

    def answer(self, embedder: Embedder, on_progress: OnProgress) -> JSONObject:
        request, load_seconds = self._request, time.monotonic() - self._began
        _check_dimensions(request.dimensions, embedder)
        vectors, tokens, overlong = embedder.embed(
            self._texts, truncate=True, on_progress=on_progress
        )
        if overlong and not request.truncate:
            problem = f"it is longer than the {embedder.max_tokens} tokens that the model reads"
            raise fault("context_length_exceeded", BODY.at("input", overlong[0]), problem)
        self._note_overlong(overlong, embedder, "were truncated")
        rows = _listed(_shortened(vectors, request.dimensions))
        if self._is_single:
            return {"embedding": rows[0] if rows else []}
        return {
            "model": self.model,
            "embeddings": rows,
            "total_duration": nanoseconds(time.monotonic() - self._began),
            "load_duration": nanoseconds(load_seconds),
            "prompt_eval_count": tokens,
        }


class RerankCodec(VectorCodec):
    def __init__(self, document: JSONObject) -> None:
        self._request = request = parse(document, _Rerank, BODY)
        super().__init__(request)
        self._texts = [
            given
            if isinstance(given, str)
            else parse(given, _Document, BODY.at("documents", i)).text
            for i, given in enumerate(request.documents)
        ]

    def kind(self) -> type[LoadedEncoder]:
        from oam.models.encoders.reranker import Reranker

        return Reranker

    def answer(self, reranker: Reranker, on_progress: OnProgress) -> JSONObject:
        request = self._request
        ranking = reranker.rerank(request.query, self._texts, on_progress=on_progress)
        results = [
            {"index": ranked.index, "relevance_score": _sigmoid(ranked.score)}
            | ({"document": {"text": ranked.document}} if request.return_documents else {})
            for ranked in ranking.results[: request.top_n]
        ]
        usage = {"prompt_tokens": ranking.tokens, "total_tokens": ranking.tokens}
        head = {"id": new_id("rerank-"), "object": "list", "model": self.model}
        return head | {"results": results, "usage": usage}


def _check_dimensions(dimensions: int | None, embedder: Embedder) -> None:
    if dimensions and dimensions > embedder.dimensions:
        problem = f"this model's vectors have {embedder.dimensions} numbers"
        raise fault("invalid_value", BODY.at("dimensions"), problem)


def _shortened(vectors: Vectors, dimensions: int | None) -> Vectors:
    from oam.models.encoders.embedder import normalized

    return normalized(vectors[:, :dimensions]) if dimensions else vectors


def _listed(vectors: Vectors) -> list[JSON]:
    return [*vectors.astype(float).round(_DECIMALS).tolist()]


def _sigmoid(logit: float) -> float:
    return (1 + math.tanh(logit / 2)) / 2
