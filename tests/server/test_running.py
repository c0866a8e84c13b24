"""Context strategies, server tools, the queue, time-outs, and the status routes."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import openai
import pytest
from support.command import calls, is_gone, tool, wait_until
from support.server import CHAT, HI, Recorder, failure, request_bytes, sse

from oam import Usage
from oam.core.json import Place
from oam.models.model import Delta
from oam.server import delivery, hidden_rounds
from oam.tools.definitions import parse_tools

NEVER = {"text": "Never.", "delayMs": 600_000}
OUTPUTS = {"template": "{toolOutputs}"}


def history():
    """Six messages of 100 tokens each, with a call and its result in the middle."""
    texts = [letter * 400 for letter in "abcdef"]
    function = {"name": "c", "arguments": f'{{"k": "{texts[2][:358]}"}}'}
    return [
        {"role": "assistant", "content": texts[0]},
        {"role": "user", "content": texts[1]},
        {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]},
        {"role": "tool", "tool_call_id": "1", "content": texts[3]},
        {"role": "assistant", "content": texts[4]},
        {"role": "user", "content": texts[5]},
        {"role": "assistant", "content": "g"},
        *HI,
    ]


@pytest.mark.parametrize(
    ("fields", "kept", "trimmed"),
    [
        ({}, "abcdefgH", None),
        ({"x_context_output_reserve": 650}, "efgH", "4"),
        ({"x_context_strategy": "newest-first"}, "cdefgH", "2"),
        ({"x_context_strategy": "oldest-first", "x_context_output_reserve": 750}, "abH", "5"),
        ({"x_context_strategy": "sliding-window", "x_context_max_turns": 2}, "fgH", "5"),
        (
            {
                "x_context_strategy": "sliding-window",
                "x_context_max_turns": 4,
                "x_context_output_reserve": 1,
            },
            "efgH",
            "4",
        ),
        ({"x_context_strategy": "summarize", "x_context_output_reserve": 700}, "SfgH", "5"),
        ({"x_context_strategy": "summarize", "x_context_output_reserve": 1}, "abcdefgH", None),
        ({"x_context_strategy": "strict", "x_context_output_reserve": 1}, "abcdefgH", None),
    ],
)
def test_context_strategies(serve, fields, kept, trimmed):
    server = serve(Recorder([], context_size=1000))
    response = server.chat(history(), **fields)
    assert "".join(entry[0][0] for entry in server.model.read) == kept
    assert response.headers.get("x-oam-trimmed-messages") == trimmed


@pytest.mark.parametrize("summary", [{"error": "refusal"}, {"text": "long " * 999}])
def test_a_failed_summary_becomes_newest_first(serve, summary):
    server = serve(Recorder([summary], context_size=1000))
    server.chat(history(), x_context_strategy="summarize")
    assert [entry[0] for entry in server.model.read] == list("cdefgH")


def test_what_must_stay_and_does_not_fit_is_refused_with_both_counts(serve):
    server = serve(Recorder([], context_size=1000))
    for messages, strategy in (
        (history(), "strict"),
        ([{"role": "user", "content": "a" * 2400}], "newest-first"),
    ):
        response = server.chat(messages, x_context_strategy=strategy, stream=True)
        assert failure(response)[:2] == (400, "context_length_exceeded")
        assert "takes 60" in response.text
        assert "holds 1000" in response.text


@pytest.fixture
def own_tools(tmp_path):
    stamp = tool("stamp", "echo >> runs; wc -l < runs | tr -d ' '", cwd=".")
    slow = tool("slow", "echo $$ > pid.part; mv pid.part pid; exec sleep 600", cwd=".")
    return parse_tools([stamp, slow], Place("tools"), tmp_path)


def test_server_tools_run_unseen_and_within_their_budget(serve, own_tools):
    server = serve([*[calls("stamp")] * 4, OUTPUTS], tools=own_tools)
    (choice,) = server.chat().json()["choices"]
    assert (choice["message"]["content"], "tool_calls" in choice["message"]) == (
        "1\n2\n3\n4",
        False,
    )
    assert server.model.steps[-1].mode == "disallowed"


@pytest.mark.parametrize(("room", "content"), [(10**6, "1\nmine\n2"), (0, "mine")])
def test_a_mixed_round_keeps_its_results_and_runs_nothing_twice(
    serve, own_tools, tmp_path, monkeypatch, room, content
):
    monkeypatch.setattr(hidden_rounds, "MAX_BYTES", room)
    server = serve([calls("stamp"), calls("ask", "stamp"), OUTPUTS, OUTPUTS], tools=own_tools)
    message = server.chat(tools=[tool("ask")]).json()["choices"][0]["message"]
    (call,) = message["tool_calls"]
    messages = [*HI, message, {"role": "tool", "tool_call_id": call["id"], "content": "mine"}]
    for _ in range(2):  # a client may send the same request again
        assert server.chat(messages).json()["choices"][0]["message"]["content"] == content
    assert (tmp_path / "runs").read_text() == "\n\n"


def test_required_means_a_call_that_the_client_sees(serve, own_tools):
    server = serve([], tools=own_tools)
    server.chat(tools=[tool("ask"), tool("stamp")], tool_choice="required")
    assert [(tool.name, tool.run) for tool in server.model.steps[-1].enabled] == [
        ("ask", None),
        ("stamp", None),
    ]


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_leaves_frees_its_place_and_ends_its_tool(serve, own_tools, tmp_path, stream):
    server = serve(
        [calls("slow"), {"text": "Next."}], tools=own_tools, max_concurrent=1, debug=True
    )
    with server.connect(request_bytes(stream=stream)):
        wait_until((tmp_path / "pid").exists)
        with server.connect(request_bytes(stream=stream)):
            wait_until(lambda: server.health()["queued_requests"] == 1)
        wait_until(lambda: server.health()["queued_requests"] == 0)
    assert server.chat().json()["choices"][0]["message"]["content"] == "Next."
    assert is_gone(int(Path(tmp_path, "pid").read_text()))
    assert server.http.get("/v1/logs?status=499").json()["count"] == 2


def test_the_queue_keeps_arrival_order_and_then_refuses(serve):
    server = serve([NEVER], max_concurrent=1)
    with ExitStack() as stack:
        running = stack.enter_context(server.connect(request_bytes()))
        for count in range(1, 65):
            wait_until(
                lambda count=count: (
                    sum(map(server.health().get, ("active_requests", "queued_requests"))) == count
                )
            )
            stack.enter_context(
                server.connect(request_bytes(messages=[{"role": "user", "content": str(count)}]))
            )
        wait_until(lambda: server.health()["queued_requests"] == 64)
        refused = server.chat()
        assert (failure(refused)[:2], refused.headers["retry-after"]) == (
            (429, "rate_limited"),
            "1",
        )
        running.close()
        wait_until(lambda: len(server.model.steps) == 65)
    assert [step.entries[0].text for step in server.model.steps[1:]] == [
        str(n) for n in range(1, 65)
    ]


def test_a_timeout_covers_waiting_too(serve):
    server = serve({"fallback": NEVER}, max_concurrent=1, timeout_seconds=0.2)
    with ThreadPoolExecutor() as pool:
        responses = list(pool.map(lambda _: server.chat(), range(3)))
    assert {failure(response)[:2] for response in responses} == {(504, "timeout")}
    assert server.health()["active_requests"] == 0


def test_without_a_timeout_only_a_stall_fails_and_silence_is_filled(serve, monkeypatch):
    class Reading(Recorder):
        async def step(self, step):
            for _ in range(25 * (not self.steps)):
                await asyncio.sleep(0.1)
                yield Delta("", Usage())
            async for item in super().step(step):
                yield item

    monkeypatch.setattr(delivery, "STALL_SECONDS", 2)
    monkeypatch.setattr(delivery, "KEEP_ALIVE_SECONDS", 0.1)
    server = serve(Reading([{"text": "Read."}, NEVER, NEVER, NEVER]))
    assert server.chat().status_code == 200
    with ThreadPoolExecutor() as pool:
        paths = (CHAT, "/v1/responses", "/v1/messages")
        chat, responses, messages = pool.map(
            lambda path: server.post(path, messages=HI, input="Hi", stream=True), paths
        )
    assert (chat.status_code, "\n: keep-alive\n\n" in chat.text) == (200, True)
    assert (sse(chat)[-2]["error"]["code"], sse(chat)[-1]) == ("timeout", "[DONE]")
    assert (sse(responses)[-1]["type"], sse(responses)[-1]["code"]) == ("error", "timeout")
    assert sse(messages)[-1]["error"]["type"] == "timeout_error"


def test_a_guards_slow_question_is_no_stall(serve, monkeypatch):
    class Pondering(Recorder):
        async def step(self, step):
            for _ in range(15 * (len(self.steps) == 1)):
                await asyncio.sleep(0.1)
                yield Delta("", Usage())
            async for item in super().step(step):
                yield item

    monkeypatch.setattr(delivery, "STALL_SECONDS", 1.3)
    server = serve(Pondering([calls("look"), {"text": "Reads"}]), guards=("unasked",))
    assert server.chat(tools=[tool("look")]).status_code == 200
    assert server.model.steps[1].is_aside


def test_models_aliases_and_health(serve):
    server = serve([], aliases={"org/big": "system"})
    models = server.openai.models.list().data
    assert [(model.id, model.to_dict().get("parent")) for model in models[:3]] == [
        ("system", None),
        ("apple-foundationmodel", "system"),
        ("org/big", "system"),
    ]
    assert (models[0].context_window, "logprobs" in models[0].unsupported_parameters) == (
        8192,
        True,
    )
    assert server.openai.models.retrieve("org/big") == models[2]
    assert server.chat(model="org/big").json()["model"] == "org/big"
    with pytest.raises(openai.NotFoundError, match=r"does not exist.*org/big") as raised:
        server.openai.chat.completions.create(model="/some/file.gguf", messages=HI)
    assert (raised.value.code, raised.value.param) == ("model_not_found", "model")
    health = server.health()
    assert (health["status"], health["variant"], [*health["models"]]) == (
        "ok",
        "scripted (OAM_SCRIPT)",
        [m.id for m in models[:3]],
    )


def test_logs_need_debug(echo):
    for path in ("/v1/logs", "/v1/logs/stats"):
        assert (echo.http.get(path).status_code, "--debug" in echo.http.get(path).text) == (
            400,
            True,
        )


def test_logs_and_stats(serve):
    server = serve([{"text": "x" * 5000}], debug=True)
    server.chat()
    server.chat(stream=True)
    server.post("/v1/responses")
    server.post("/v1/messages", messages=HI)

    def logged(**query):
        return server.http.get("/v1/logs", params=query).json()["data"]

    first, *_, last = logged()
    assert [(entry["path"], entry["status"]) for entry in logged()] == [
        (CHAT, 200),
        (CHAT, 200),
        (f"{CHAT}/stream", 200),
        ("/v1/responses", 400),
    ]
    assert (
        len(first["response_body"]),
        '"Hi"' in first["request_body"],
        first["timestamp"][-1],
    ) == (4000, True, "Z")
    assert (
        logged(errors="true")
        == logged(limit=0)
        == logged(path="/v1/responses")
        == logged(status=400)
        == [last]
    )
    assert (len(logged(since="2001-01-01")), logged(since="2999-01-01T00:00:00Z")) == (4, [])
    assert failure(server.http.get("/v1/logs?since=today")) == (400, "invalid_value", "since")
    stats = server.http.get("/v1/logs/stats").json()
    assert (stats["total_requests"], stats["total_errors"], stats["max_concurrent"]) == (3, 1, 4)
    assert stats["estimated_tokens_total"] > 1250


def test_a_streams_log_entry_holds_the_reply_put_together(serve):
    script = [{"text": "word " * 700, "chunks": 700}, {"text": "x" * 5000}]
    server = serve(script, debug=True)
    for _ in script:
        server.chat(stream=True)
    logged = server.http.get("/v1/logs", params={"path": f"{CHAT}/stream"}).json()["data"]
    whole, cut = (entry["response_body"] for entry in logged)
    assert (whole, cut) == (("word " * 700).strip(), "x" * 3994 + "…[cut]")
