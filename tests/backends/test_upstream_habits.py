"""Mock servers with the habits of vLLM, Ollama, OpenAI and llama-server's router."""

import asyncio
from contextlib import ExitStack
from urllib.parse import parse_qs, urlsplit

import pytest
from support.upstream import chunk, saying, upstream_server

from oam import Agent, OamError, Text, open_model

OLLAMA = {
    "/v1/models": {"data": [{"id": "tiny:latest", "owned_by": "library"}]},
    "/api/show": {"capabilities": ["completion"]},
    "/api/ps": {"models": [{"name": "tiny:latest", "context_length": 4096}]},
}
THINKING = ("Two and", " two.\n</th", "ink>\n", "\nFour", "!")


@pytest.fixture
def upstream():
    with ExitStack() as stack:
        yield lambda answer, pages=None: stack.enter_context(upstream_server(answer, pages))


def ask(model, prompt="Hi", **options):
    return asyncio.run(Agent(model=model).respond(prompt, **options))


def pieces(model, **options):
    async def follow():
        events = Agent(model=model).stream("Hi", **options)
        return [event.delta async for event in events if isinstance(event, Text)]

    return asyncio.run(follow())


@pytest.mark.parametrize(
    "message",
    [
        "'max_tokens' or 'max_completion_tokens' is too large: 900."
        " This model's maximum context length is 512 tokens",
        "max_tokens=900 cannot be greater than max_model_len=512",
    ],
)
def test_a_limit_past_the_window_is_left_to_the_server(upstream, message):
    def answer(body):
        return (400, {"message": message}) if body.get("max_tokens", 0) > 500 else saying("Fine.")

    server = upstream(answer)
    model = open_model(server.url)
    assert [ask(model, max_tokens=limit).text for limit in (900, 9)] == ["Fine."] * 2
    assert [body.get("max_tokens") for body in server.bodies] == [900, None, 9]


def test_the_servers_own_overflow_makes_claude_code_compact(upstream, serve):
    pages = {"/v1/models": {"data": [{"id": "tiny", "max_model_len": 512}]}}
    server = upstream(lambda _: (400, {"message": "maximum context length is 512"}), pages)
    messages = [{"role": "user", "content": "four" * 700}]
    reply = serve(open_model(server.url)).post("/v1/messages", messages=messages, max_tokens=9)
    assert reply.json()["error"]["message"].startswith("prompt is too long: 700 tokens > 511 max")


def test_top_k_is_left_out_once_it_is_refused(upstream):
    refusal = 400, {"error": {"message": "Unrecognized request argument supplied: top_k"}}
    server = upstream(lambda body: refusal if "top_k" in body else saying("Fine."))
    model = open_model(server.url)
    assert [ask(model, top_k=5).text for _ in range(2)] == ["Fine."] * 2
    assert ["top_k" in body for body in server.bodies] == [True, False, False]


@pytest.mark.parametrize("cut_to", [2050, 2060, 4095])
def test_a_cut_prompt_is_told_from_one_of_the_same_length(upstream, cut_to):
    def answer(body):
        tokens = len(body["messages"][-1]["content"])
        return saying("Read.", prompt_tokens=tokens if tokens < 4096 else cut_to)

    model = open_model(upstream(answer, OLLAMA).url)
    with pytest.raises(OamError, match="does not fit the server's window of 4096"):
        ask(model, "7" * 5000)
    assert ask(model, "7" * 2050).text == "Read."


def test_a_router_is_asked_about_the_named_model(upstream):
    def properties(path):
        query = parse_qs(urlsplit(path).query)
        is_meant = query == {"model": ["org/big:Q4_0"], "tenant": ["a"]}
        return {"default_generation_settings": {"n_ctx": 3000 * is_meant}}

    listed = [{"id": name, "owned_by": "llamacpp"} for name in ("small", "org/big:Q4_0")]
    server = upstream(None, {"/v1/models": {"data": listed}, "/props": properties})
    assert open_model(f"{server.url}?tenant=a#org/big:Q4_0").info.context_size == 3000


def test_a_thought_that_the_template_opened_is_no_part_of_the_answer(upstream):
    server = upstream(lambda _: saying(*THINKING))
    outcome = ask(server.url, think=True)
    assert (outcome.thought, outcome.text, len(server.bodies)) == ("Two and two.", "Four!", 1)


def test_such_a_thought_is_learned_of_where_none_was_asked_for(upstream):
    answers = [*[saying(*THINKING)] * 3, saying("Two and", finish="length")]
    model = open_model(upstream(lambda _: answers.pop(0)).url)
    assert ask(model).text == "Four!"
    assert pieces(model) == ["Four", "!"]
    outcome = ask(model)
    assert (outcome.text, outcome.truncated) == ("", True)


@pytest.mark.parametrize(
    ("prompt", "text"),
    [
        ("Hi", "It ends with `</think>` there."),
        ("Hi", "Write <think>this</think> first."),
        ("Hi", '{"tag": "a</think>"}'),
        ("What is </think>?", "The tag </think> ends a thought."),
    ],
)
def test_a_marker_that_is_written_about_stays_text(upstream, prompt, text):
    assert ask(upstream(lambda _: saying(*text)).url, prompt).text == text


def test_a_server_that_sets_thoughts_apart_still_streams(upstream):
    server = upstream(lambda _: [chunk(reasoning_content="Hm."), *saying("Fo", "ur")])
    assert pieces(server.url, think=True) == ["Fo", "ur"]
