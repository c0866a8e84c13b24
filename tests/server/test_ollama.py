"""Ollama's API. tests_slow/test_frameworks.py has its own clients."""

import base64
import json

import pytest
from support.command import calls, tool
from support.fake_engine import model_that_writes
from support.pictures import png
from support.server import HI

from oam.server import delivery

CHAT, GENERATE = "/api/chat", "/api/generate"


def lines(response):
    assert response.headers["content-type"] == "application/x-ndjson"
    return [*map(json.loads, response.text.splitlines())]


def test_a_reply_streams_unless_told_not_to(serve):
    server = serve({"fallback": {"text": "Good morning", "thought": "Greet."}})
    *parts, last = lines(server.post(CHAT, model="system:latest", messages=HI, think=True))
    assert "".join(part["message"]["content"] for part in parts) == "Good morning"
    assert (parts[0]["message"]["thinking"], any(part["done"] for part in parts)) == (
        "Greet.",
        False,
    )
    assert (last["done"], last["done_reason"], last["model"]) == (True, "stop", "system:latest")
    assert 0 < last["prompt_eval_duration"] + last["eval_duration"] < last["total_duration"]

    whole = server.post(GENERATE, prompt="Hi", system="Be kind.", stream=False, think="low").json()
    assert (whole["response"], whole["thinking"]) == ("Good morning", "Greet.")
    assert whole["eval_count"] == last["eval_count"] > 0
    step = server.model.steps[-1]
    assert (step.instructions, step.thought_budget) == ("Be kind.", 256)


def test_results_find_their_calls_by_id_by_name_or_in_order(serve):
    server = serve([calls("tide", "wind")])
    offered = [tool("tide"), tool("wind")]
    message = lines(server.post(CHAT, messages=HI, tools=offered))[0]["message"]
    assert [call["function"]["name"] for call in message["tool_calls"]] == ["tide", "wind"]
    bare = message | {"tool_calls": [{"function": c["function"]} for c in message["tool_calls"]]}

    def read(said, *results):
        answers = [{"role": "tool", "content": text} | more for text, more in results]
        assert server.post(CHAT, messages=[*HI, said, *answers]).status_code == 200
        return server.model.read[2:]

    by_id = {"tool_call_id": message["tool_calls"][1]["id"]}
    assert read(message, ("gale", by_id), ("low", {})) == ["low", "gale"]
    assert read(bare, ("gale", {"tool_name": "wind"}), ("low", {})) == ["low", "gale"]
    assert read(bare, ("low", {}), ("gale", {})) == ["low", "gale"]
    assert read({"role": "assistant", "content": "Wait."}, ("low", {})) == ["low"]


def test_options_apply_or_are_named(echo):
    options = {"temperature": 0.3, "top_k": 7, "seed": -1, "num_predict": -1, "stop": ["!"]}
    more = {"mirostat": 0, "min_p": 0.1, "num_ctx": 99, "num_gpu": None}
    reply = echo.post(GENERATE, prompt="Go! Now", options=options | more, stream=False)
    assert reply.json()["response"] == "Go"
    assert reply.headers["x-oam-warning"].endswith("not applied: min_p, num_ctx")
    step = echo.model.steps[-1]
    assert (step.sampling.temperature, step.sampling.top_k) == (0.3, 7)
    assert step.sampling.seed is step.max_tokens is None


def test_a_format_a_limit_and_scores_on_the_engine(serve):
    schema = {"type": "object", "properties": {"n": {"const": 4}}, "required": ["n"]}
    with model_that_writes("Four it is.") as model:
        server, ask = serve(model), {"prompt": "2+2?", "stream": False}
        bound = server.post(GENERATE, **ask, format=schema).json()
        options = {"num_predict": 2, "temperature": 0}
        cut = server.post(GENERATE, **ask, options=options, logprobs=True, top_logprobs=2).json()
    assert json.loads(bound["response"]) == {"n": 4}
    assert (cut["response"], cut["done_reason"]) == ("Fo", "length")
    assert [(s["token"], len(s["top_logprobs"])) for s in cut["logprobs"]] == [("F", 2), ("o", 2)]


def test_images_are_bare_base64(echo):
    images = [base64.b64encode(png()).decode()]
    for path, body in (
        (GENERATE, {"images": images}),
        (CHAT, {"messages": [HI[0] | {"images": images}]}),
    ):
        assert echo.post(path, **body).status_code == 200
        assert len(echo.model.steps[-1].entries[-1].images) == 1
    assert "'images[0]'" in echo.post(GENERATE, images=["AAAA"]).json()["error"]


def test_old_messages_make_room_unless_truncate_is_off(echo):
    talk = [
        {"role": "user", "content": "word " * 8000},
        {"role": "assistant", "content": "Ok"},
        *HI,
    ]
    assert "x-oam-trimmed-messages" in echo.post(CHAT, messages=talk).headers
    assert "context window" in echo.post(CHAT, messages=talk, truncate=False).json()["error"]


@pytest.mark.parametrize(
    ("body", "status", "named"),
    [
        ({"model": "llama9"}, 404, "llama9"),
        ({"keep_alive": "soon"}, 400, "keep_alive"),
        ({"think": "hard"}, 400, "think"),
        ({"template": "{{ .Prompt }}"}, 400, "template"),
        ({"context": [1]}, 400, "context"),
        ({"raw": True, "system": "S"}, 400, "system"),
        ({"options": {"top_k": "many"}}, 400, "options.top_k"),
    ],
)
def test_an_error_is_one_string(echo, body, status, named):
    response = echo.post(GENERATE, prompt="Hi", **body)
    assert (response.status_code, named in response.json()["error"]) == (status, True)


def test_silence_and_a_late_failure_keep_each_line_json(serve, monkeypatch):
    monkeypatch.setattr(delivery, "KEEP_ALIVE_SECONDS", 0.02)
    server = serve([{"error": "tool_failed", "message": "It broke.", "delayMs": 200}])
    assert lines(server.post(CHAT, messages=HI)) == [{"error": "It broke."}]


def test_every_route_is_behind_the_guards(serve):
    server, key = serve([], token="secret"), {"x-api-key": "secret"}
    posts = ["chat", "generate", "embed", "embeddings", "show", "pull"]
    routes = [("POST", f"/api/{name}") for name in posts]
    routes += [("POST", f"/v1/{name}") for name in ("completions", "embeddings", "rerank")]
    routes += [("GET", f"/api/{name}") for name in ("tags", "ps", "version")]
    foreign = [{}, key | {"Origin": "https://example.com"}, key | {"Host": "example.com"}]
    for method, path in routes:
        statuses = [server.http.request(method, path, headers=h).status_code for h in foreign]
        assert statuses == [401, 403, 403]
    assert server.http.post(CHAT, headers=key, data={"a": "b"}).status_code == 415
    assert server.post("/api/pull", key, model="org/repo").status_code == 501
