"""Embeddings and reranking over HTTP, on the default models."""

import numpy as np
import pytest
from support.command import wait_until
from support.server import HI, failure

from oam import embed, rerank
from oam.store.locate import obtain
from oam.store.reference import EMBEDDER, RERANKER

TEXTS = ["The ferry leaves at dusk.", "Tax is due in May."]
EMBEDDINGS = "/v1/embeddings"


@pytest.fixture(scope="module", autouse=True)
def on_disk():
    obtain(EMBEDDER), obtain(RERANKER)


def test_every_dialect_gives_the_librarys_vectors(echo):
    create = echo.openai.embeddings.create
    given = [
        [row.embedding for row in create(model="system", input=TEXTS).data],
        [r.embedding for r in create(model=EMBEDDER, input=TEXTS, encoding_format="float").data],
        echo.post("/api/embed", model="all-minilm:latest", input=TEXTS).json()["embeddings"],
        [echo.post("/api/embeddings", prompt=text).json()["embedding"] for text in TEXTS],
    ]
    assert np.array(given) == pytest.approx(np.array([embed(TEXTS)] * 4), abs=2e-3)
    short = create(model="system", input="tea", dimensions=8)
    assert (len(short.data[0].embedding), short.usage.prompt_tokens) == (8, 3)
    assert np.linalg.norm(short.data[0].embedding) == pytest.approx(1)
    assert echo.post("/api/embed").json()["embeddings"] == []


def test_what_becomes_of_a_long_text_is_said(echo):
    texts = ["tea", "tea " * 300]
    assert echo.post(EMBEDDINGS, input=texts).headers["x-oam-warning"].endswith("pieces: 1")
    assert echo.post("/api/embed", input=texts).headers["x-oam-warning"].endswith("truncated: 1")
    assert "'input[1]'" in echo.post("/api/embed", input=texts, truncate=False).json()["error"]


def test_documents_are_ranked_with_scores_from_0_to_1(echo):
    ask = {"query": "When is tax due?", "documents": [TEXTS[0], {"text": TEXTS[1]}]}
    best, worst = echo.post("/v1/rerank", **ask).json()["results"]
    logit = rerank(ask["query"], TEXTS)[0].score
    assert best == {"index": 1, "relevance_score": pytest.approx(1 / (1 + np.exp(-logit)))}
    assert 0 <= worst["relevance_score"] < 0.01
    top = echo.post("/rerank", **ask, top_n=1, return_documents=True).json()["results"]
    assert [result["document"]["text"] for result in top] == [TEXTS[1]]


@pytest.mark.parametrize(
    ("body", "refusal"),
    [
        ({"input": [[1, 2]]}, (400, "invalid_type", "input")),
        ({"input": []}, (400, "invalid_value", "input")),
        ({"input": ["a"] * 2049}, (400, "invalid_value", "input")),
        ({"input": "a", "dimensions": 385}, (400, "invalid_value", "dimensions")),
        ({"input": "a", "model": RERANKER}, (400, "invalid_value", "model")),
        ({"input": "a", "model": "intfloat/not-here"}, (404, "model_not_found", "model")),
    ],
)
def test_refusals(echo, body, refusal):
    assert failure(echo.post(EMBEDDINGS, **body)) == refusal


def test_an_embedder_does_not_chat_and_is_never_fetched(echo, tmp_path, monkeypatch):
    assert failure(echo.chat(HI, model="all-minilm")) == (400, "invalid_value", "model")
    monkeypatch.setenv("OAM_MODELS_DIR", str(tmp_path))
    wait_until(lambda: f"oam models pull {EMBEDDER}" in echo.post(EMBEDDINGS, input="a").text)
    assert not any(tmp_path.iterdir())


def test_long_work_stops_at_the_time_limit(serve):
    reply = serve([], timeout_seconds=0.05).post(EMBEDDINGS, input=["tea " * 20] * 2048)
    assert failure(reply)[:2] == (504, "timeout")
