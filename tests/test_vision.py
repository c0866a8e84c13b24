"""Images through the engine: real language weights, and an image encoder of random ones."""

import asyncio

import pytest
from support.fake_engine import FakeRunner, fake_engine, vocabulary
from support.pictures import data_url, png
from support.server import failure
from support.vision import write_random_projector

from oam import Agent, Text, open_model
from oam.core.images import Image
from oam.engine.pictures import SHARES_POSITION, Tile, stand_ins
from oam.engine.request import Branch, Request
from oam.store.gguf_names import choose_projector


@pytest.fixture(scope="module")
def seeing(smol_path, tmp_path_factory):
    folder = tmp_path_factory.mktemp("vision")
    (folder / "smol-Q8_0.gguf").symlink_to(smol_path)
    write_random_projector(folder / "mmproj-smol-f16.gguf")
    model = open_model(folder)
    yield model
    model.close()


def looked_at(agent, *images):
    """The first token's score, and the usage."""
    question = "What is in this picture? Name it in as few words as you can."
    *events, outcome = agent.stream(question, images=images, max_tokens=2, top_logprobs=0)
    return next(e.scores[0].logprob for e in events if isinstance(e, Text)), outcome.usage


def test_the_pixels_reach_the_model_and_the_cache_tells_images_apart(seeing):
    agents = [Agent(model=seeing, temperature=0) for _ in range(4)]
    _, bare = looked_at(agents[0])
    red, first = looked_at(agents[1], png("red"))
    blue, other = looked_at(agents[2], png("blue"))
    again, same = looked_at(agents[3], png("red"))
    assert 0 < abs(red - blue) > abs(red - again)
    assert first.input_tokens == other.input_tokens > bare.input_tokens
    assert other.cached_input_tokens < same.cached_input_tokens == same.input_tokens - 1
    assert looked_at(agents[3], png("blue"), png())[1].cached_input_tokens >= same.input_tokens


def test_over_http_a_model_sees_an_image_or_refuses_it(serve, seeing, smol):
    part = {"type": "image_url", "image_url": {"url": data_url(png())}}
    body = {"messages": [{"role": "user", "content": [part]}], "max_tokens": 2}
    assert serve(seeing).post(**body).status_code == 200
    assert failure(serve(smol).post(**body)) == (400, "invalid_image", "messages[0].content[0]")


def test_an_image_may_take_fewer_positions_than_cells():
    class Runner(FakeRunner):
        def decode(self, spans, for_prefill):
            for span in spans:
                assert span.shift == self.held[span.slot].count(SHARES_POSITION)
                assert (span.tile.cells if span.tile else 0) == sum(t < 0 for t in span.tokens)
            return super().decode(spans)

        def truncate(self, slot, length):
            held = self.held[slot]
            super().truncate(slot, length and length + held.count(SHARES_POSITION))

    async def written(engine, question):
        prompt = [*b"Look: ", *stand_ins(1, 30, 6), *question]
        branches, tiles = [Branch("any", "start: /.+/", False)], {6: Tile(Image(b""), 0, 30)}
        return [item async for item in engine.generate(Request(prompt, branches, 9, tiles=tiles))][
            -1
        ]

    words, outputs = vocabulary(), []
    for fast in (True, False):
        with fake_engine(Runner(len(words.pieces)), words, fast=fast) as engine:
            outputs.append([asyncio.run(written(engine, q)) for q in (b" Who?", b" What?")])
    assert [finish.tokens for finish in outputs[0]] == [finish.tokens for finish in outputs[1]]
    assert outputs[0][1].cached_tokens == 39


@pytest.mark.parametrize(
    ("others", "chosen"),
    [
        (["gemma-3-4b-it-Q8_0.gguf", "mmproj-model-f16.gguf"], "mmproj-model-f16.gguf"),
        (["mmproj-F32.gguf", "mmproj-F16.gguf", "mmproj-BF16.gguf"], "mmproj-F16.gguf"),
        (["b.gguf", "mmproj-gemma-3-4b-it-Q8_0.gguf"], "mmproj-gemma-3-4b-it-Q8_0.gguf"),
        (["b.gguf", "mmproj-F16.gguf"], None),
        (["mmproj-other-f16.gguf"], None),
    ],
)
def test_a_projector_must_belong_to_its_model(others, chosen):
    model = "gemma-3-4b-it-Q4_K_M.gguf"
    assert choose_projector([model, *others], model) == chosen
