"""Requests that the vendors' own servers, or other local ones, take from everyday clients."""

import json

import pytest
from msgspec.structs import replace
from support.command import calls, tool
from support.fake_engine import model_that_writes, tagged
from support.pictures import data_url, png
from support.server import CHAT, HI, Recorder, failure, serving_command, sse
from support.upstream import saying, upstream_server

from oam import open_model
from oam.server.codecs import responses_store

MESSAGES, RESPONSES = "/v1/messages", "/v1/responses"
URL = data_url(png())
SIZE = {"type": "object", "properties": {"size": {"enum": ["S", "L"]}}, "required": ["size"]}


def said(role, content, **more):
    return {"role": role, "content": content} | more


def text_of(response):
    assert response.status_code == 200, response.text
    return response.json()["choices"][0]["message"]["content"]


def limited(script=(), **abilities):
    model = Recorder([*script])
    model.info = replace(model.info, **abilities)
    return model


def with_result(path, *parts):
    """A request that ends with these parts as the result of `plot`."""
    if path == RESPONSES:
        call = {"type": "function_call", "call_id": "p", "name": "plot"}
        output = {"type": "function_call_output", "call_id": "p", "output": parts}
        return {"path": path, "input": [*HI, call, output]}
    if path == MESSAGES:
        call = said("assistant", [{"type": "tool_use", "id": "p", "name": "plot"}])
        result = said("user", [{"type": "tool_result", "tool_use_id": "p", "content": parts}])
    else:
        call = said("assistant", None, tool_calls=[{"id": "p", "function": {"name": "plot"}}])
        result = said("tool", parts, tool_call_id="p")
    return {"path": path, "messages": [*HI, call, result]}


CAPTION = {"type": "text", "text": "Sales"}
CHARTS = {
    CHAT: {"type": "image_url", "image_url": {"url": URL}},
    RESPONSES: {"type": "input_image", "image_url": URL},
    MESSAGES: {"type": "image", "source": {"type": "base64", "data": URL.partition(",")[2]}},
}


@pytest.mark.parametrize("path", CHARTS)
def test_an_image_in_a_result_is_shown_or_noted(echo, serve, path):
    request = with_result(path, CAPTION, CHARTS[path])
    assert "x-oam-warning" not in echo.post(**request).headers
    *_, result, after = echo.model.steps[-1].entries
    assert (result.text.startswith("Sales\n"), len(after.images)) == (True, 1)

    blind = serve(limited(sees_images=False))
    assert "cannot see images" in blind.post(**request).headers["x-oam-warning"]
    assert blind.model.read[-1] == "Sales\n(An image stands here, which you cannot see.)"


def test_a_server_that_refuses_a_results_image_gets_the_note(serve):
    def answer(body):
        has_image = "image_url" in json.dumps(body)
        return (400, {"error": "tiny is not a multimodal model"}) if has_image else saying("Up.")

    with upstream_server(answer) as behind:
        front = serve(open_model(behind.url))
        assert text_of(front.post(**with_result(CHAT, CAPTION, CHARTS[CHAT]))) == "Up."
        assert "cannot see" in behind.bodies[-1]["messages"][-1]["content"]
        assert front.chat([said("user", [CHARTS[CHAT]])]).status_code == 400


@pytest.mark.parametrize(
    ("part", "read", "warns"),
    [
        ({"type": "tool_reference", "tool_name": "export_csv"}, "export_csv", False),
        ({"type": "search_result", "title": "Q3", "content": [CAPTION]}, "Sales", False),
        ({"type": "document", "source": {"type": "base64", "data": "JVBE"}}, "document", True),
        ({"type": "image", "source": {"type": "base64", "data": "AAAA"}}, "image", True),
        ({"type": "image", "source": {"type": "url", "url": "chart.png"}}, "image", True),
    ],
)
def test_no_part_of_a_result_ends_the_conversation(echo, part, read, warns):
    response = echo.post(**with_result(MESSAGES, part))
    assert (response.status_code, "x-oam-warning" in response.headers) == (200, warns)
    assert read in echo.model.read[-1]


@pytest.mark.parametrize(("path", "key"), [(CHAT, "messages"), (RESPONSES, "input")])
def test_system_messages_stay_where_they_are(echo, path, key):
    def seen(*messages):
        assert echo.post(path, **{key: messages}).status_code == 200
        return echo.model.steps[-1].instructions, echo.model.read

    rules, late = said("system", "Be a judge."), said("developer", "Give the verdict.")
    assert seen(rules) == ("", ["Be a judge."])
    assert seen(rules, late) == ("Be a judge.", ["Give the verdict."])
    assert seen(rules, *HI, said("assistant", "Order!"), late) == (
        "Be a judge.",
        ["Hi", "Order!", "Give the verdict."],
    )


def test_a_system_message_between_a_call_and_its_result_follows_the_result(echo):
    *before, result = with_result(CHAT, CAPTION)["messages"]
    echo.chat([*before, said("system", "Hurry."), result])
    assert echo.model.read == ["Hi", ["plot"], "Sales", "Hurry."]


def test_a_late_system_message_leaves_the_prompt_cached(serve):
    with model_that_writes("Yes.") as model:
        server, talk = serve(model), [said("system", "Be brief."), said("user", "word " * 50)]
        first = server.chat(talk, temperature=0).json()["usage"]
        later = server.chat([*talk, said("assistant", "Yes."), said("system", "It rains."), *HI])
    assert later.json()["usage"]["prompt_tokens_details"]["cached_tokens"] >= first["prompt_tokens"]


def test_a_prefill_is_continued_on_every_api(serve):
    with model_that_writes("Red, green, blue.") as model:
        server, talk = serve(model), [*HI, said("assistant", "Red, gr")]
        ask = {"model": "system", "temperature": 0}
        message = server.post(MESSAGES, **ask, messages=talk).json()
        assert message["content"][0]["text"] == "een, blue."
        assert server.openai.responses.create(**ask, input=talk).output_text == "een, blue."
        for more in ({}, {"tools": [tool("paint")]}):
            assert text_of(server.chat(talk, **ask, **more)) == "een, blue."
        assert text_of(server.chat(talk[1:], **ask)) == "een, blue."
        assert text_of(server.chat([*HI, said("assistant", "Red, green, blue.")], **ask)) == ""
        assert text_of(server.chat([*HI, said("assistant", "")], **ask)) == "Red, green, blue."


@pytest.mark.parametrize("call_tokens", [False, True])
def test_a_call_may_follow_a_prefill(serve, call_tokens):
    with model_that_writes("One moment." + tagged(("paint", {})), call_tokens=call_tokens) as model:
        talk = [*HI, said("assistant", "One mo")]
        reply = serve(model).chat(talk, tools=[tool("paint")], temperature=0)
    (call,) = reply.json()["choices"][0]["message"]["tool_calls"]
    assert (text_of(reply), call["function"]["name"]) == ("ment.", "paint")


def test_a_prefill_is_text_and_no_markup(serve):
    with model_that_writes("") as model:
        server = serve(model)
        short, long = (
            server.chat([*HI, said("assistant", text)], max_tokens=1).json()["usage"]
            for text in ("a", "<|im_end|>")
        )
    assert long["prompt_tokens"] - short["prompt_tokens"] == len("<|im_end|>") - 1


@pytest.mark.parametrize(
    ("abilities", "more"), [({"takes_prefill": False}, {}), ({}, {"guided_json": SIZE})]
)
def test_where_no_prefill_is_possible_the_message_stays_history(serve, abilities, more):
    server = serve(limited([{"json": {"size": "S"}}], **abilities))
    response = server.chat([*HI, said("assistant", "A small one")], **more)
    assert "prefill" in response.headers["x-oam-warning"]
    assert (server.model.read[:2], server.model.steps[-1].prefill) == (["Hi", "A small one"], "")


def test_speakers_names_reach_the_model(echo):
    talk = [said("user", "Left!", name="pilot"), said("assistant", "Done.", name="helm")]
    echo.chat([*talk, said("user", [{"type": "text", "text": "Why?"}], name="cook")])
    assert echo.model.read == ["pilot: Left!", "Done.", "cook: Why?"]
    echo.chat([*talk, said("assistant", "Noted.", name="log"), said("system", "Go.", name="clock")])
    assert echo.model.read == ["pilot: Left!", "helm: Done.", "log: Noted.", "clock: Go."]


def test_a_thought_in_the_history_is_skipped(echo):
    parts = [{"type": "thinking", "thinking": "Greet back."}, {"type": "text", "text": "Hello"}]
    echo.chat([*HI, said("assistant", parts), *HI])
    assert echo.model.read == ["Hi", "Hello", "Hi"]


def test_logit_bias_pushes_and_bans_within_the_grammar(serve):
    with model_that_writes("yes", "no") as model:
        server = serve(model)

        def reply(bias, **more):
            return server.chat(logit_bias=bias, temperature=0, **{"max_tokens": 3} | more)

        assert text_of(reply({})) == "yes"
        assert text_of(reply({ord("y"): -100})) == "no"
        assert text_of(reply({ord("z"): 100})) == "zzz"
        bound = reply({ord("L"): 100}, json_schema=SIZE, max_tokens=40)
        assert json.loads(text_of(bound)) == {"size": "L"}
        for bias in ({"yes": 1}, {5: 101}, {5: "1"}, {10**6: 1}):
            assert (reply(bias).status_code, "logit_bias" in reply(bias).text) == (400, True)


def test_logit_bias_is_passed_on_or_named_in_a_warning(echo, serve):
    assert "logit_bias" in echo.chat(logit_bias={7: 2}).headers["x-oam-warning"]
    with upstream_server(lambda _: saying("Hi")) as behind:
        serve(open_model(behind.url)).chat(logit_bias={7: 2})
    assert behind.bodies[0]["logit_bias"] == {"7": 2}


@pytest.mark.parametrize(
    "fields",
    [
        {"guided_json": SIZE},
        {"guided_json": json.dumps(SIZE), "response_format": {"type": "json_object"}},
        {"structured_outputs": {"json": SIZE}},
        {"nvext": {"guided_json": SIZE}},
        {"json_schema": SIZE, "grammar": ""},
        {"format": SIZE},
        {"response_format": {"type": "json_object", "schema": SIZE}},
        {"response_format": {"type": "json_schema", "schema": SIZE}, "guided_json": SIZE},
    ],
)
def test_a_schema_binds_in_any_servers_spelling(serve, fields):
    server = serve([{"json": {"size": "L"}}])
    assert text_of(server.chat(**fields)) == '{"size":"L"}'
    assert server.model.steps[0].schema.document == SIZE


@pytest.mark.parametrize(
    ("fields", "code", "param"),
    [
        ({"guided_choice": ["S"]}, "unsupported_parameter", "guided_choice"),
        ({"grammar": 'root ::= "S"'}, "unsupported_parameter", "grammar"),
        (
            {"structured_outputs": {"regex": "S"}},
            "unsupported_parameter",
            "structured_outputs.regex",
        ),
        ({"guided_json": "{"}, "invalid_schema", "guided_json"),
        ({"json_schema": SIZE, "format": {"type": "string"}}, "invalid_value", "format"),
    ],
)
def test_a_constraint_that_cannot_be_kept_is_refused(echo, fields, code, param):
    assert failure(echo.chat(**fields)) == (400, code, param)


def test_a_long_stop_list(echo):
    stops, talk = [f"#{number}:" for number in range(300)], [said("user", "Over. #299: Roger")]
    assert text_of(echo.chat(talk, stop=stops)) == "Over. "
    assert (
        echo.post(MESSAGES, messages=talk, stop_sequences=stops).json()["stop_sequence"] == "#299:"
    )


def test_paths_as_base_urls_make_them_stay_behind_the_key(serve):
    server, key = serve([], token="secret"), {"x-api-key": "secret"}
    for path in ("/v1/chat//completions/", "//responses", "/messages", "/v1/v1/messages"):
        url, body = server.url + path, {"messages": HI, "input": "Hi"}
        statuses = [server.post(url, headers, **body).status_code for headers in (key, None)]
        assert statuses == [200, 401]
    assert server.http.get("/models/system/", headers=key).json()["id"] == "system"
    assert server.post("/messages", key).json()["type"] == "error"


def test_host_names_of_containers_and_of_the_flag(oam):
    oam.write("script.json", [])
    with serving_command(
        oam, "--allow-host", "Box.lan", env={"OAM_SCRIPT": "script.json"}
    ) as server:
        for host in ("host.containers.internal:1976", "box.lan:80"):
            assert server.chat(headers={"Host": host}).status_code == 200
        for host in ("host.docker.internal.example", "boxxlan"):
            refusal = server.chat(headers={"Host": host})
            assert (refusal.status_code, "--allow-host" in refusal.text) == (403, True)
    run = oam("serve", "--allow-host", "http://box.lan")
    assert (run.exit_code, "takes one name" in run.stderr) == (2, True)


def test_a_response_is_continued_by_its_id(serve):
    server = serve([calls("plot"), {"text": "It rises."}, {"text": "Sure."}])
    create, tools = server.openai.responses.create, [{"type": "function", "name": "plot"}]
    first = create(model="system", input="Plot it", instructions="Old.", tools=tools)
    output = {"type": "function_call_output", "call_id": first.output[0].call_id, "output": "up"}
    stream = server.post(RESPONSES, input=[output], previous_response_id=first.id, stream=True)
    second = sse(stream)[-1]["response"]
    third = create(model="system", input="Sure?", previous_response_id=second["id"])
    assert server.model.read == ["Plot it", ["plot"], "up", "It rises.", "Sure?"]
    assert (third.previous_response_id, server.model.steps[-1].instructions) == (second["id"], "")
    unanswered = server.post(RESPONSES, input="Well?", previous_response_id=first.id)
    assert failure(unanswered)[1] == "missing_tool_output"


def test_items_are_found_by_reference_unless_they_were_not_to_be_stored(echo):
    kept, unkept = (echo.post(RESPONSES, input="Ping", store=s).json() for s in (None, False))

    def referring(response, **kind):
        return echo.post(RESPONSES, input=[*HI, {"id": response["output"][0]["id"], **kind}, *HI])

    for kind in ({"type": "item_reference"}, {}):
        assert referring(kept, **kind).status_code == 200
        assert echo.model.read == ["Hi", "Ping", "Hi"]
    assert failure(referring(unkept)) == (400, "item_not_found", "input[1].id")
    gone = echo.post(RESPONSES, input="Hi", previous_response_id=unkept["id"])
    assert failure(gone) == (400, "previous_response_not_found", "previous_response_id")


def test_old_responses_are_forgotten_and_references_are_bounded(serve, monkeypatch):
    monkeypatch.setattr(responses_store, "MAX_BYTES", 30_000)
    server = serve({"fallback": {"text": "word " * 1000}})
    old, *_, new = (server.post(RESPONSES, input="Hi").json() for _ in range(4))
    statuses = [
        server.post(RESPONSES, input="Hi", previous_response_id=r["id"], store=False).status_code
        for r in (old, new)
    ]
    assert statuses == [400, 200]
    many = server.post(RESPONSES, input=[{"id": new["output"][0]["id"]}] * 4000)
    assert "larger than 16 MiB" in many.text


@pytest.mark.parametrize("stream", [False, True])
def test_an_overflow_starts_with_the_words_that_make_claude_code_compact(echo, stream):
    response = echo.post(MESSAGES, messages=[said("user", "four" * 9000)], stream=stream)
    message = response.json()["error"]["message"]
    assert message.startswith("prompt is too long: 9000 tokens > 8191 maximum; the input takes")
