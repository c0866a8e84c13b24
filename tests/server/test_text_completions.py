"""Raw prompts, through /v1/completions and Ollama's `raw`."""

import json

import pytest
from support.fake_engine import HEADER, model_that_writes
from support.noise import byte_model
from support.server import failure, serving, sse
from support.upstream import upstream_server

from oam import open_model

TEXT = "/v1/completions"
OPENED = HEADER.decode()


@pytest.fixture(scope="module")
def server():
    with (
        model_that_writes("Red, green and blue are the three.") as model,
        serving(model, instructions="Not for raw prompts.") as served,
    ):
        yield served


@pytest.mark.filterwarnings("ignore:deprecated")  # as the client calls the whole route
def test_a_prompt_is_continued_with_no_template(server):
    ask = {"model": "system", "prompt": OPENED + "Red,", "temperature": 0}
    reply = server.openai.completions.create(**ask)
    assert (reply.choices[0].text, reply.choices[0].finish_reason) == (" green and blue ", "length")
    assert reply.usage.prompt_tokens == 1 + len("assistant\nRed,")
    raw = server.post("/api/generate", **ask, raw=True, stream=False, options={"temperature": 0})
    assert raw.json()["response"] == " green and blue are the three."

    scores = server.openai.completions.create(**ask, max_tokens=2, logprobs=2).choices[0].logprobs
    start = len(ask["prompt"])
    assert (scores.tokens, scores.text_offset) == ([" ", "g"], [start, start + 1])
    assert [len(top) for top in scores.top_logprobs] == [2, 2]


def test_several_prompts_with_several_choices_each(server):
    ask = {
        "prompt": [OPENED + "Red", OPENED + "Red, green"],
        "n": 2,
        "temperature": 0,
        "stop": " b",
    }
    whole = server.post(TEXT, **ask).json()
    assert [c["text"] for c in whole["choices"]] == [", green and"] * 2 + [" and"] * 2
    assert whole["usage"]["prompt_tokens"] == 2 * (1 + len("assistant\n")) + len("RedRed, green")

    *chunks, done = sse(server.post(TEXT, **ask, stream=True, echo=True))
    texts = [""] * 4
    for (choice,) in (chunk["choices"] for chunk in chunks):
        texts[choice["index"]] += choice["text"]
    assert (texts, done) == ([OPENED + "Red, green and"] * 4, "[DONE]")


def test_a_schema_binds_a_raw_prompt(server):
    reply = server.post(TEXT, prompt="Size: ", json_schema={"enum": ["S"]}).json()
    assert json.loads(reply["choices"][0]["text"]) == "S"


@pytest.mark.parametrize(
    ("body", "code", "param"),
    [
        ({"prompt": ""}, "invalid_value", "prompt"),
        ({"prompt": [1, 2]}, "invalid_type", "prompt"),
        ({"prompt": ["a"] * 65, "n": 2}, "invalid_value", "prompt"),
        ({"prompt": ["a", "x" * 9000]}, "context_length_exceeded", None),
        ({"prompt": "a", "echo": True, "logprobs": 0}, "unsupported_parameter", "echo"),
        ({"prompt": "a", "suffix": "b"}, "invalid_value", None),
    ],
)
def test_refusals(server, body, code, param):
    assert failure(server.post(TEXT, **body)) == (400, code, param)


def test_a_suffix_stands_between_the_models_own_tokens(serve, tmp_path):
    markers = ["<|fim_prefix|>", "<|fim_suffix|>", "<|fim_middle|>"]
    model = open_model(byte_model(tmp_path / "coder.gguf", "llama", markers=markers))
    server, ask = serve(model), {"temperature": 0, "max_tokens": 4, "logprobs": 0}
    filled = server.post(TEXT, prompt="f(", suffix=")", **ask).json()
    spelled = server.post(TEXT, prompt="{}f({}){}".format(*markers), **ask).json()
    model.close()
    assert filled["choices"][0]["text"] == spelled["choices"][0]["text"]
    assert filled["usage"]["prompt_tokens"] == spelled["usage"]["prompt_tokens"] == 1 + 3 + 3


def test_an_upstream_takes_no_raw_prompt(serve):
    with upstream_server(None) as behind:
        reply = serve(open_model(behind.url)).post(TEXT, prompt="a")
    assert failure(reply) == (400, "unsupported_parameter", "prompt")
