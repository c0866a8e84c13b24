"""`oam embed`, `embed()` and `rerank()`, on the default models.

tests_slow/test_reference_vectors.py compares them with sentence-transformers.
"""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.command import wait_until

from oam import OamError, embed, rerank
from oam.models.encoders.embedder import Embedder
from oam.models.pool import ModelFile, Pool
from oam.store.locate import obtain
from oam.store.reference import EMBEDDER, RERANKER

CAT, KITTEN, TAX = "A cat sleeps on the sofa.", "The kitten naps on a couch.", "Tax is due in May."
FILLER = "The committee met again to go through the minutes of its last meeting. "


def test_vectors_have_unit_length_and_lie_close_where_texts_mean_the_same():
    cat, kitten, tax, empty = vectors = embed([CAT, KITTEN, TAX, ""])
    assert (vectors.shape, vectors.dtype) == ((4, 384), np.float32)
    assert np.linalg.norm(vectors, axis=1) == pytest.approx([1] * 4, abs=1e-5)
    assert cat @ kitten > 0.5 > 0.2 > max(cat @ tax, cat @ empty)
    assert embed([]).shape == (0, 384)


def test_a_vector_does_not_depend_on_its_company_or_its_thread():
    texts = [f"Order {number}: {'tea ' * (number % 7)}" for number in range(70)]
    with ThreadPoolExecutor(4) as pool:
        alone = np.array([*pool.map(embed, texts)])
    assert (embed(texts) * alone).sum(axis=1).min() > 0.9999


def test_the_end_of_a_long_text_counts_unless_it_is_truncated():
    texts = [FILLER * 20 + ending * 20 for ending in (CAT, TAX)]
    with_cat, with_tax = embed(texts) @ embed(KITTEN)
    assert with_cat > with_tax + 0.2
    first, second = embed(texts, truncate=True)
    assert first @ second > 0.9999


def test_documents_come_back_best_first_with_their_places():
    documents = [CAT, "Berlin is known for its museums.", "Berlin has 3.5 million inhabitants."]
    results = rerank("How many people live in Berlin?", documents)
    assert [(r.index, r.document) for r in results] == [*enumerate(documents)][::-1]
    assert results[0].score > 5 > -5 > results[2].score
    assert rerank("How many people live in Berlin?", documents, top=1) == results[:1]


def test_a_long_document_scores_as_its_best_piece():
    documents = [FILLER * 45, FILLER * 45 + TAX]
    assert rerank("When is tax due?", documents)[0].index == 1
    first, second = rerank("When is tax due?", documents, truncate=True)
    assert first.score == pytest.approx(second.score, abs=0.01)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: embed([CAT, None]), r"texts\[1\] must be a string"),
        (lambda: rerank("Why?", CAT), "not one string"),
        (lambda: rerank(FILLER * 30, [CAT]), "the query takes 420 tokens"),
        (lambda: rerank("Why?", [CAT], top=-1), "top must be"),
        (lambda: embed(CAT, model=RERANKER), "it is a reranker, and an embedding model is needed"),
        (lambda: rerank("Why?", [CAT], model=EMBEDDER), "a reranker is needed"),
        (lambda: embed(CAT, model="system"), "an embedding model on this machine is needed"),
    ],
    ids=range(7),
)
def test_a_slip_is_named(call, cause):
    with pytest.raises(OamError, match=cause):
        call()


def test_the_pool_lends_an_embedder_and_one_that_has_left_says_so():
    pool, file = Pool(), ModelFile(*obtain("all-minilm"))
    with asyncio.run(pool.lend_encoder(Embedder, file, keep_alive_seconds=0)) as embedder:
        assert [(model.kind, model.users) for model in pool.loaded()] == [(Embedder.KIND, 1)]
        assert embedder.embed([CAT, FILLER * 30])[1:] == (9 + 420 + 2 * 2, (1,))
    wait_until(lambda: not pool.loaded())
    with pytest.raises(OamError, match="closed"):
        embedder.embed([CAT])


def test_the_command_prints_a_line_for_each_text_and_file(oam):
    oam.write("notes/long.txt", FILLER * 30)
    run = oam("embed", CAT, "-f", "notes")
    vectors = [line.pop("embedding") for line in run.events]
    assert np.array(vectors) == pytest.approx(embed([CAT, FILLER * 30]), abs=1e-3)
    names = [(line["index"], line.get("text"), line.get("file")) for line in run.events]
    assert names == [(0, CAT, None), (1, None, "notes/long.txt")]
    assert "at index 1, the vector is the mean" in run.stderr


def test_lines_stay_beside_their_vectors(oam):
    run = oam("embed", "--lines", stdin=f"{CAT}\r\n\r\n{TAX}\r\n")
    assert [line["text"] for line in run.events] == [CAT, "", TAX]
    assert oam("embed").exit_code == 2


def test_an_embedding_model_is_pulled_and_listed_but_cannot_be_asked(oam):
    assert oam("models", "pull", EMBEDDER).stdout.endswith("model.gguf\n")
    assert EMBEDDER in oam("models", "list").stdout
    run = oam("respond", "--model", EMBEDDER, "Hello")
    assert (run.exit_code, "it is an embedding model" in run.stderr) == (3, True)


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        ({"model_type": "mpnet"}, "'mpnet'"),
        ({"model_type": "bert", "hidden_act": "relu"}, "its hidden_act is 'relu'"),
        ({"model_type": "bert", "architectures": ["BertForMaskedLM"]}, "it is a BertForMaskedLM"),
    ],
)
def test_a_model_that_would_give_other_vectors_is_refused(oam, config, cause):
    oam.write("it/config.json", json.dumps(config))
    run = oam("embed", "--model", "it", CAT, env={"OAM_MODELS_DIR": "models"})
    assert (run.exit_code, cause in run.stderr) == (3, True)
