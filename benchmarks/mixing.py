"""The soak's clients for three tiny models, in a server that has room for two.

Random weights repeat nothing, so a reply is known by its log-probabilities: they must be those
that its model gave for its prompt when the server had nothing else to do.
"""

import asyncio
import itertools
import json
import re
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from served import Connection, asking, request, served
from support.noise import byte_model

MODELS = ("llama", "gemma3", "qwen35")
"""Architectures: plain attention, a sliding window, and recurrent layers."""
MEMORY_MB = 400
BUDGET_MB = MEMORY_MB * 3 // 4
PROMPTS = [f"{'Once more. ' * n}Code {n * 7919}" for n in range(12)]
TOLERANCE = 0.02
"""In nats. Requests that share a pass are rounded differently."""


@contextmanager
def served_with_three_models():
    with TemporaryDirectory() as folder:
        for name in MODELS:
            (place := Path(folder, "models/tiny", name)).mkdir(parents=True)
            path = byte_model(place / f"{name}-F16.gguf", name, context_length=2048)
        places = dict.fromkeys(("LMSTUDIO_HOME", "OAM_CACHE_DIR"), folder)
        with served("--model", str(path), OAM_MEMORY_MB=str(MEMORY_MB), **places) as server:
            yield server


def chat(model, prompt, **fields):
    return request(
        asking(prompt, model=model, max_tokens=6, temperature=0, logprobs=True, **fields)
    )


def scores_in(reply):
    documents = re.findall(rb"^data: (\{.*)$", reply, re.MULTILINE) or [reply]
    choices = [choice for document in documents for choice in json.loads(document)["choices"]]
    tokens = [token for c in choices if c.get("logprobs") for token in c["logprobs"]["content"]]
    return [(token["bytes"], token["logprob"]) for token in tokens]


def agree(scores, others):
    """Up to where they part, which they may at a tie."""
    for (token, logprob), (other, other_logprob) in zip(scores, others, strict=False):
        if abs(logprob - other_logprob) > TOLERANCE:
            return False
        if token != other:
            return True
    return len(scores) == len(others)


class Mix:
    def __init__(self):
        self._expected = {}
        self.most_loaded_mb = 0

    async def prepare(self, port):
        async with Connection(port) as connection:
            for case in itertools.product(MODELS, PROMPTS):
                status, reply = await connection.send(chat(*case))
                assert status == 200, reply
                self._expected[case] = scores_in(reply)
        pairs = [*itertools.combinations(self._expected.values(), 2)]
        assert sum(agree(*pair) for pair in pairs) < len(pairs) / 20, "the replies are too alike"

    async def one(self, port, chance, _):
        kind = chance.choices(
            ["plain", "stream", "leave", "half", "unload", "brief", "ps"], [7, 6, 3, 1, 1, 1, 1]
        )[0]
        model, prompt = chance.choice(MODELS), chance.choice(PROMPTS)
        if kind == "ps":
            data = request(path="/api/ps")
        elif kind == "unload":
            data = request({"model": model, "keep_alive": 0}, "/api/generate")
        elif kind == "brief":
            body = asking(prompt, model=model, keep_alive=0, options={"num_predict": 4})
            data = request(body, "/api/chat")
        else:
            data = chat(model, prompt, stream=kind != "plain")
        async with Connection(port) as connection:
            if kind in ("leave", "half"):
                await connection.leave(data, chance, is_cut=kind == "half")
                return kind
            status, reply = await asyncio.wait_for(connection.send(data), 120)
        assert status == 200, reply
        if kind == "ps":
            loaded = sum(entry["size"] for entry in json.loads(reply)["models"]) >> 20
            self.most_loaded_mb = max(self.most_loaded_mb, loaded)
        elif kind in ("plain", "stream"):
            expected = self._expected[model, prompt]
            assert agree(scores_in(reply), expected), f"{model}: {reply} in place of {expected}"
        return kind
