"""`--model URL`, against servers that work, pretend, and fail."""

import asyncio
import json
import socket
import threading
import time
from contextlib import ExitStack
from email.utils import formatdate

import pytest
from support.command import calls, tool, wait_until
from support.pictures import data_url, described, png
from support.server import failure, request_bytes, serving_command
from support.upstream import calling, chunk, saying, upstream_server

from oam import Agent, OamError, Text, open_model

GATE = tool("open_gate", properties={"side": {"enum": ["north", "south"]}})
LAMP = tool("light_lamp")
NORTH = {"side": "north"}
KEY = "sk-very-secret-123"


@pytest.fixture
def upstream():
    with ExitStack() as stack:
        yield lambda answer, pages=None: stack.enter_context(upstream_server(answer, pages))


def ask(model, *tools, prompt="Hi", **options):
    return asyncio.run(Agent(tools=tools, model=model).respond(prompt, **options))


def events_of(model, *tools):
    async def follow():
        return [event async for event in Agent(tools=tools, model=model).stream("Hi")]

    return asyncio.run(follow())


def error_of(model, **options):
    with pytest.raises(OamError) as raised:
        ask(model, max_attempts=1, **options)
    return raised.value


def by_schema(body, otherwise, choice="open_gate"):
    """As a server that honours `response_format`."""
    if "response_format" not in body:
        return otherwise
    properties = body["response_format"]["json_schema"]["schema"]["properties"]
    return saying(json.dumps({"tool": choice} if "tool" in properties else NORTH))


def test_a_whole_turn_through_another_oam(oam, serve):
    behind = serve([calls("open_gate", **NORTH), {"template": "It says: {toolOutput}"}])
    oam.write("tools.json", [GATE])
    paused = oam("respond", "--model", f"{behind.url}/v1", "--tools", "tools.json", "Open").json
    output = f"{paused['calls'][0]['id']}=open"
    resumed = oam("respond", "--resume", paused["transcript"], "--tool-output", output)
    assert resumed.stdout == "It says: open\n"


def test_text_streams_with_usage_on_one_connection(upstream):
    server = upstream(lambda _: saying("<thi", "nk>hm</think>\n", "Hel", "lo", prompt_tokens=7))

    async def twice():
        agent = Agent("Be brief.", model=server.url, temperature=0.5, presence_penalty=1)
        await agent.respond("One")
        return [event async for event in agent.stream("Two")]

    events = asyncio.run(twice())
    assert [event.delta for event in events if isinstance(event, Text)] == ["Hel", "lo"]
    assert (events[-1].usage.input_tokens, events[-1].usage.output_tokens) == (7, 4)
    body = server.bodies[-1]
    assert [m["content"] for m in body["messages"]] == ["Be brief.", "One", "Hello", "Two"]
    assert (body["model"], body["temperature"], body["presence_penalty"]) == ("tiny", 0.5, 1)
    assert len(server.connections) == 1


def test_a_server_that_will_not_stream_or_take_a_field(upstream):
    def answer(body):
        if "stream_options" in body:
            return 400, {"error": {"message": "Unknown field stream_options"}}
        if "max_tokens" in body:
            return 400, {"error": {"message": "Use 'max_completion_tokens' instead"}}
        return 200, {"choices": [{"message": {"content": "Whole"}, "finish_reason": "length"}]}

    server = upstream(answer)
    model = open_model(server.url)
    outcomes = [ask(model, max_tokens=5) for _ in range(2)]
    assert [(outcome.text, outcome.truncated) for outcome in outcomes] == [("Whole", True)] * 2
    assert (len(server.bodies), server.bodies[-1]["max_completion_tokens"]) == (4, 5)


OLLAMA = {
    "/v1/models": {"data": [{"id": "tiny:latest", "owned_by": "library"}]},
    "/api/show": {"capabilities": ["completion"]},
    "/api/ps": {"models": [{"name": "tiny:latest", "context_length": 2048}]},
}


@pytest.mark.parametrize(
    "pages",
    [
        {"/v1/models": {"data": [{"id": "tiny", "max_model_len": 2048}]}},
        {"/v1/models": {"data": [{"id": "tiny", "context_window": 2048}]}},
        {
            "/v1/models": {"data": [{"id": "tiny", "owned_by": "llamacpp"}]},
            "/props": {"default_generation_settings": {"n_ctx": 2048}},
        },
        {
            "/v1/models": {"data": [{"id": "tiny", "owned_by": "organization_owner"}]},
            "/api/v0/models/tiny": {"loaded_context_length": 2048},
        },
        OLLAMA,
    ],
)
def test_the_window_is_the_servers(upstream, pages):
    assert open_model(upstream(None, pages).url).info.context_size == 2048


def test_a_server_that_would_cut_the_prompt_is_not_sent_it(upstream):
    server = upstream(lambda _: saying("?", prompt_tokens=2048), OLLAMA)
    assert error_of(server.url, prompt="word " * 3000).code == "context_size_exceeded"
    assert server.bodies == []
    assert error_of(server.url, prompt="1," * 3000).code == "context_size_exceeded"


def test_several_models_need_a_name(oam, upstream):
    server = upstream(
        lambda _: saying("Hi"), {"/v1/models": {"data": [{"id": "a"}, {"id": "b/c"}]}}
    )
    run = oam("respond", "--model", server.url, "Hi")
    assert run.exit_code == 2
    assert "add #name to the URL: a, b/c" in run.stderr
    assert oam("available", "--model", f"{server.url}#b/c").json["variant"] == "b/c"


def test_a_named_choice_goes_as_one_tool_and_required(upstream):
    server = upstream(lambda _: calling("open_gate", NORTH))
    assert ask(server.url, GATE, LAMP, tool_choice="open_gate").calls[0].arguments == NORTH
    (body,) = server.bodies
    assert (len(body["tools"]), body["tool_choice"]) == (1, "required")


@pytest.mark.parametrize(
    "pretence",
    [
        saying("I would rather talk."),
        saying(*["on and on "] * 5000),
        (400, {"error": {"message": "tool_choice is not supported"}}),
    ],
)
def test_an_ignored_choice_is_enforced_by_schema_and_remembered(upstream, pretence):
    server = upstream(lambda body: by_schema(body, pretence))
    model = open_model(server.url)
    for _ in range(2):
        paused = ask(model, GATE, LAMP, tool_choice="required")
        assert (paused.calls[0].name, paused.calls[0].arguments, paused.text) == (
            "open_gate",
            NORTH,
            "",
        )
    assert ["tools" in body for body in server.bodies] == [True, False, False, False, False]


@pytest.mark.parametrize(
    "wrong",
    [
        calling("light_lamp", {}),
        calling("open_gate", {"side": "up"}),
        calling("open_gate", "{oops"),
    ],
)
def test_a_wrong_forced_call_is_replaced(upstream, wrong):
    server = upstream(lambda body: by_schema(body, wrong))
    assert ask(server.url, GATE, LAMP, tool_choice="open_gate").calls[0].arguments == NORTH


@pytest.mark.parametrize("choice", ["required", "open_gate", "explicit"])
def test_a_server_that_ignores_everything_is_an_error_not_auto(upstream, choice):
    server = upstream(lambda _: saying("Lovely weather."))
    with pytest.raises(OamError, match="no tool call could be had"):
        ask(server.url, GATE, LAMP, tool_choice=choice, max_attempts=1)


@pytest.mark.parametrize(
    "pretence",
    [
        saying("I have no tools."),
        saying("<tool", '_call>{"name": "open_gate"}', prompt_tokens=99),
        (400, {"error": {"message": "tiny does not support tools"}}),
    ],
)
def test_dropped_tools_are_noticed_under_auto(upstream, pretence):
    def answer(body):
        if "response_format" in body and "creak" in json.dumps(body):
            return saying('{"tool": "respond_directly"}')
        return by_schema(body, pretence if "tools" in body else saying("It is open."))

    server = upstream(answer)

    async def turn():
        agent = Agent(tools=[GATE], model=server.url)
        paused = await agent.respond("Open it")
        assert (paused.calls[0].arguments, paused.text) == (NORTH, "")
        return await agent.resume({paused.calls[0].id: "creak"})

    assert asyncio.run(turn()).text == "It is open."
    (message,) = server.bodies[-1]["messages"]  # its template would drop a tool's message too
    assert "creak" in message["content"]


def test_prose_is_trusted_and_streamed_once_the_tools_are_seen_to_arrive(upstream):
    server = upstream(lambda body: saying("Hel", "lo", prompt_tokens=10 + 50 * ("tools" in body)))
    model = open_model(server.url)
    deltas = [[e.delta for e in events_of(model, GATE) if isinstance(e, Text)] for _ in range(2)]
    assert deltas == [["Hello"], ["Hel", "lo"]]
    assert len(server.bodies) == 3


def test_parallel_calls_however_they_are_numbered(upstream):
    for number in (lambda n: {"index": n}, lambda n: {"index": 0, "id": f"c{n}"}, lambda n: {}):
        parts = [
            number(n) | {"function": {"name": "light_lamp", "arguments": "{}"}} for n in (0, 1)
        ]
        server = upstream(lambda _, parts=parts: [chunk("tool_calls", tool_calls=parts)])
        assert len({call.id for call in ask(server.url, LAMP).calls}) == 2


def test_a_cut_off_call_never_runs(upstream):
    server = upstream(lambda _: calling("open_gate", '{"si', finish="length"))
    with pytest.raises(OamError, match="cut off"):
        ask(server.url, GATE)


def test_a_refused_response_format_is_loosened_and_the_answer_checked(upstream):
    def answer(body):
        if body.get("response_format", {}).get("type") == "json_schema":
            return 400, {"error": "response_format is not supported"}
        return saying('```json\n{"code": "x"}\n```' if len(server.bodies) < 4 else '{"code": "A1"}')

    server = upstream(answer)
    schema = {"type": "object", "properties": {"code": {"type": "string", "pattern": "^A"}}}
    assert ask(server.url, schema=schema).value == {"code": "A1"}
    kinds = [body["response_format"]["type"] for body in server.bodies]
    assert kinds == ["json_schema", "json_schema", "json_object", "json_object"]


def test_tools_and_a_schema_are_not_sent_together(upstream):
    def answer(body):
        return by_schema(body, saying("None needed.", prompt_tokens=10 + 50 * ("tools" in body)))

    server = upstream(answer)
    assert ask(server.url, LAMP, schema=GATE["function"]["parameters"]).value == NORTH
    assert not any("tools" in body and "response_format" in body for body in server.bodies)


def test_images_are_passed_on_from_every_door(oam, upstream, serve):
    server = upstream(lambda _: saying("Red."))
    oam.write("my photo.png", png(size=(4096, 100)))
    assert oam("respond", "--model", server.url, "--image", "my photo.png", "?").exit_code == 0
    front, url = serve(open_model(server.url)), data_url(png())
    source = {"type": "base64", "media_type": "image/png", "data": url.partition(",")[2]}
    front.chat([{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}])
    part = {"type": "input_image", "image_url": url}
    front.post("/v1/responses", input=[{"role": "user", "content": [part]}])
    message = {"role": "user", "content": [{"type": "image", "source": source}]}
    front.post("/v1/messages", max_tokens=9, messages=[message])
    sent = [body["messages"][0]["content"][0]["image_url"]["url"] for body in server.bodies]
    assert [*map(described, sent)] == [("JPEG", (2048, 50)), *[("JPEG", (40, 20))] * 3]


def test_a_model_that_cannot_see_refuses_an_image(oam, upstream, serve):
    server = upstream(None, OLLAMA)
    oam.write("photo.png", png())
    run = oam("respond", "--model", server.url, "--image", "photo.png", "?")
    assert (run.exit_code, "and the model cannot see images" in run.stderr) == (2, True)
    part = {"type": "image_url", "image_url": {"url": data_url(png())}}
    response = serve(open_model(server.url)).chat([{"role": "user", "content": [part]}])
    assert failure(response) == (400, "invalid_image", "messages[0].content[0]")


def broken_off(handler):
    handler.begin()
    handler.event(chunk(content="Hal"))
    handler.close_connection = True


def silent(handler):
    handler.wait_for_hang_up()


def only_comments(handler):
    handler.begin()
    while True:
        handler.put(b": still here\n\n")
        time.sleep(0.05)


@pytest.mark.parametrize(
    ("answer", "code"),
    [
        ((401, {"error": f"Bad key {KEY[:12]}"}), "model_unavailable"),
        ((404, {"error": {"message": "no such model"}}), "model_unavailable"),
        ((302, b"", {"Location": "/elsewhere"}), "model_unavailable"),
        ((502, b"<html>Bad gateway</html>"), "model_unavailable"),
        (
            (400, {"error": {"message": "exceeds the available context size"}}),
            "context_size_exceeded",
        ),
        ((400, {"error": {"code": "content_filter"}}), "guardrail_violation"),
        ((422, {"detail": [f"you sent {KEY}"]}), "invalid_request"),
        ((500, f"Authorization: Bearer {KEY}".encode()), "generation_failed"),
        ((429, b""), "rate_limited"),
        ((200, b"<html>Welcome</html>"), "generation_failed"),
        ((200, b""), "generation_failed"),
        ((200, {"choices": "none"}), "generation_failed"),
        ((200, b"[" * 100_000), "generation_failed"),
        (["{not json"], "generation_failed"),
        ([{"error": {"message": f"lost {KEY}"}}], "generation_failed"),
        ([chunk(content="Hal")], "generation_failed"),
        ([chunk("stop", refusal="No.")], "refusal"),
        ([chunk("content_filter")], "guardrail_violation"),
        (broken_off, "generation_failed"),
        (silent, "model_unavailable"),
        (only_comments, "model_unavailable"),
    ],
)
def test_failures_have_their_code_and_never_the_key(upstream, monkeypatch, answer, code):
    monkeypatch.setenv("OAM_UPSTREAM_API_KEY", KEY)
    monkeypatch.setenv("OAM_UPSTREAM_TIMEOUT", "1")
    server = upstream(lambda _: answer)
    error = error_of(server.url)
    assert (error.code, server.keys[0]) == (code, f"Bearer {KEY}")
    assert KEY[:12] not in error.message


def test_the_key_is_in_no_log_transcript_or_reply(oam, upstream):
    answers = [saying("Hi"), *[(500, {"error": f"echo {KEY}"})] * 2]
    server, env = upstream(lambda _: answers.pop(0)), {"OAM_UPSTREAM_API_KEY": KEY}
    run = oam("respond", "--model", server.url, "-v", "--save-transcript", "t.json", "Hi", env=env)
    flags = "--model", server.url, "--debug", "--log-level", "debug"
    with serving_command(oam, *flags, env=env) as front:
        seen = [front.chat().text, *(front.http.get(p).text for p in ("/v1/logs", "/health"))]
    seen += [run.stderr, *(p.read_text("latin-1") for p in oam.folder.rglob("*") if p.is_file())]
    assert "echo [key]" in seen[0]
    assert not any(KEY in text for text in seen)
    refused = oam("available", "--model", server.url.replace("//", "//me:hunter2@"))
    assert (refused.exit_code, "hunter2" in refused.stdout) == (3, False)


def test_a_dead_server_exits_3(oam):
    with socket.socket() as bound:  # ours, and not listening
        bound.bind(("127.0.0.1", 0))
        run = oam("respond", "--model", f"http://127.0.0.1:{bound.getsockname()[1]}/v1", "Hi")
    assert (run.exit_code, "cannot be reached" in run.stderr) == (3, True)


def test_retry_after_is_awaited_when_short_and_passed_on_when_long(upstream, serve):
    answers = [(429, b"", {"Retry-After": "0"}), saying("Now.")]
    assert ask(upstream(lambda _: answers.pop(0)).url).text == "Now."
    date = formatdate(time.time() + 600, usegmt=True)
    busy = upstream(lambda _: (503, b"", {"Retry-After": date}))
    response = serve(open_model(busy.url)).chat()
    assert (response.status_code, len(busy.bodies)) == (429, 1)
    assert 500 < int(response.headers["Retry-After"]) <= 600


@pytest.mark.parametrize("has_begun", [False, True])
def test_a_client_that_leaves_ends_the_upstream_request(upstream, serve, has_begun):
    is_hung_up = threading.Event()

    def hold(handler):
        if has_begun:
            handler.begin()
            handler.event(chunk(content="Once"))
        handler.wait_for_hang_up()
        is_hung_up.set()

    server = upstream(lambda _: hold)
    with serve(open_model(server.url)).connect(request_bytes()):
        wait_until(lambda: server.bodies)
    assert is_hung_up.wait(30)
