"""Vectors and scores against sentence-transformers, which gets an environment of its own."""

import json
import os
import subprocess
import sys

import numpy as np
import pytest
from support import downloads

from oam import embed, rerank
from oam.store.reference import EMBEDDER, MULTILINGUAL_EMBEDDER, MULTILINGUAL_RERANKER, RERANKER

PACKAGES = ("torch==2.13.0", "sentence-transformers==6.3.0")
QUERY = "How many people live in Berlin?"
TEXTS = [
    "Berlin has a population of 3.5 million.",
    "",
    "  Grüße aus Köln, ça va?  ",
    "東京の天気は晴れ。",
    "Привет, мир! مرحبا 🙂",
    "def total(rows):\n\treturn sum(row.price for row in rows)",
    "a [SEP] b <s> c",
    "Invoice 4711: 1.234,56 € due 14/01/2026",
    "\ufb01 \uff21\uff22 İstanbul\u00a0x\u200by  z",
    " ".join(f"Ferry {number} leaves from pier {number % 9} at dusk." for number in range(90)),
]
REFERENCE = """
import json, sys, torch
from sentence_transformers import CrossEncoder, SentenceTransformer
torch.set_num_threads(1)
name, query, texts = json.load(sys.stdin)
if query:
    result = CrossEncoder(name).predict([(query, text) for text in texts])
else:
    result = SentenceTransformer(name).encode(texts, normalize_embeddings=True)
print(json.dumps(result.tolist()))
"""


@pytest.fixture(scope="module")
def python():
    folder = downloads.FOLDER / "sentence-transformers"
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    subprocess.run([folder / "bin/python", "-m", "pip", "install", "-q", *PACKAGES], check=True)
    return folder / "bin/python"


def reference(python, name, query=None):
    given = json.dumps([name, query, TEXTS]).encode()
    env = os.environ | {"HF_HOME": str(downloads.FOLDER / "huggingface")}
    printed = subprocess.check_output([python, "-c", REFERENCE], input=given, env=env)
    return np.array(json.loads(printed))


@pytest.mark.parametrize("name", [EMBEDDER, MULTILINGUAL_EMBEDDER, "intfloat/e5-small-v2"])
def test_vectors_equal_the_references(python, name):
    cosines = (embed(TEXTS, model=name, truncate=True) * reference(python, name)).sum(axis=1)
    assert cosines.min() > 0.9999


@pytest.mark.parametrize("name", [RERANKER, MULTILINGUAL_RERANKER])
def test_scores_equal_the_references(python, name):
    results = sorted(rerank(QUERY, TEXTS, model=name, truncate=True), key=lambda r: r.index)
    assert [r.score for r in results] == pytest.approx(reference(python, name, QUERY), abs=0.05)


def test_a_gguf_from_llama_cpps_own_converter_gives_the_same_vectors(python, tmp_path):
    from huggingface_hub import snapshot_download

    folder = snapshot_download(
        EMBEDDER, local_dir=tmp_path / "model", allow_patterns=["*.json", "model.safetensors"]
    )
    converter = downloads.llama_cpp_source() / "convert_hf_to_gguf.py"
    subprocess.run([python, converter, folder, "--outfile", tmp_path / "it.gguf"], check=True)
    texts = [TEXTS[0], TEXTS[5], TEXTS[7]]
    assert (embed(texts, model=tmp_path / "it.gguf") * embed(texts)).sum(axis=1).min() > 0.9999
