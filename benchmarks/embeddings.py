"""/v1/embeddings against llama-server's, on the same GGUF and threads: one short text, and 1,000.

The servers take turns, and each figure is a median. llama-server has several set-ups, of which
the quickest counts. CPU time is the server's, and suffers less from a busy machine.
"""

import asyncio
import json
import random
import re
import statistics
import subprocess
import tempfile
import time
from contextlib import ExitStack
from urllib.parse import urlsplit

import click
import gguf
import numpy as np
import psutil
from served import OAM, Connection, request, served
from support.architectures import finish
from support.downloads import built_llama_server
from support.peers import llama_server

from oam.engine.machine import thread_count
from oam.store.reference import EMBEDDER

SET_UPS = {
    "llama-server": (),
    "llama-server, 16 slots": ("--parallel", "16", "--kv-unified"),
}
WORKLOADS = {"One text": (1, 100, 3), "1,000 texts": (1000, 1, 3)}
"""Texts a request, requests a turn, and turns."""
WORDS = "the a ferry ticket leaves from pier at dusk with dogs cheap refund winter timetable of"


def new_texts(chance, count):
    """Of 5 to 15 words, and no two alike."""
    words = WORDS.split()
    return [
        " ".join(chance.choices(words, k=chance.randint(4, 14))) + f" {chance.randrange(10**4)}."
        for _ in range(count)
    ]


async def turn(port, process, batches):
    """Seconds a request, the same of CPU, and the last request's vectors."""
    requests = [request({"input": texts}, "/v1/embeddings") for texts in batches]
    waits, cpu_start = [], sum(process.cpu_times()[:2])
    for data in requests:
        async with Connection(port) as connection:
            start = time.perf_counter()
            status, body = await connection.send(data)
            waits.append(time.perf_counter() - start)
        assert status == 200, body
    cpu = (sum(process.cpu_times()[:2]) - cpu_start) / len(requests)
    vectors = np.array([row["embedding"] for row in json.loads(body)["data"]])
    return statistics.median(waits), cpu, vectors


def compare(servers, chance, texts, requests, turns):
    """Each server's seconds a request, and those of CPU."""
    times = {name: [] for name in servers}
    for _ in range(turns):
        batches, vectors = [new_texts(chance, texts) for _ in range(requests)], {}
        for name, server in servers.items():
            *taken, vectors[name] = asyncio.run(turn(*server, batches))
            times[name].append(taken)
            assert (vectors[name] * vectors["oam"]).sum(axis=1).min() > 0.999
    return {name: np.median(taken, axis=0) for name, taken in times.items()}


def with_llama_cpps_vocabulary(source, target):
    """Our converter leaves it out, since oam runs the model's own tokenizer. For WordPiece only."""
    reader, writer = gguf.GGUFReader(source), gguf.GGUFWriter(target, "bert")
    for key, field in reader.fields.items():
        if not key.startswith(("GGUF.", "general.architecture", "tokenizer.ggml.model")):
            writer.add_key_value(key, field.contents(), *field.types)
    ids = json.loads(reader.fields[gguf.Keys.Tokenizer.HF_JSON].contents())["model"]["vocab"]
    tokens = sorted(ids, key=ids.get)
    writer.add_tokenizer_model("bert")
    writer.add_token_list([t if re.fullmatch(r"\[\w+\]", t) else spelled(t) for t in tokens])
    for tensor in reader.tensors:
        writer.add_tensor(tensor.name, tensor.data)
    finish(writer)
    return target


def spelled(token):
    """llama.cpp marks a word's first piece, and WordPiece the others."""
    return token.removeprefix("##") if token.startswith("##") else f"\u2581{token}"


@click.command(help=__doc__)
@click.option("--model", help=f"A GGUF that both can run; {EMBEDDER} by default.")
def main(model):
    chance, threads = random.Random(1), thread_count()
    with ExitStack() as stack:
        if not model:
            pulled = subprocess.check_output([OAM, "models", "pull", EMBEDDER], text=True).strip()
            folder = stack.enter_context(tempfile.TemporaryDirectory())
            model = with_llama_cpps_vocabulary(pulled, f"{folder}/model.gguf")
        port, process = stack.enter_context(served(script=[], OAM_EMBED_MODEL=model))
        servers = {"oam": (port, psutil.Process(process.pid))}
        for name, flags in SET_UPS.items():
            peer = llama_server(built_llama_server(), model, "--embeddings", "-t", threads, *flags)
            url, process = stack.enter_context(peer)
            servers[name] = urlsplit(url).port, psutil.Process(process.pid)
        compare(servers, chance, texts=40, requests=2, turns=1)
        for label, workload in WORKLOADS.items():
            times = compare(servers, chance, *workload)
            click.echo(f"{label}, on {threads} thread(s):")
            for name, (wall, cpu) in times.items():
                click.echo(f"  {name}: {wall * 1e3:.1f} ms, of CPU {cpu * 1e3:.1f} ms")
            wall, cpu = np.min([times[name] for name in SET_UPS], axis=0) / times["oam"]
            click.echo(f"  oam is {wall:.2f} times as fast; by CPU time, {cpu:.2f}")


if __name__ == "__main__":
    main()
