"""Chat completions."""

import json

import openai
import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.command import calls, tool
from support.server import HI, failure, sse

from oam.agent.answer import split_at_stop

WEATHER = tool("weather", properties={"city": {"type": "string"}})
TOOLS = [WEATHER, tool("clock")]


class City(pydantic.BaseModel):
    name: str
    people: int | None


def said(role, content, **more):
    return {"role": role, "content": content} | more


def calling(*ids, arguments="{}"):
    function = {"name": "clock", "arguments": arguments}
    return said(
        "assistant",
        None,
        tool_calls=[{"id": i, "type": "function", "function": function} for i in ids],
    )


def result(call_id, content="noon"):
    return said("tool", content, tool_call_id=call_id)


def named(name):
    return {"type": "function", "function": {"name": name}}


def test_a_reply_has_every_field(echo):
    reply = echo.post("/chat/completions", messages=HI).json()
    openai.types.chat.ChatCompletion.model_validate(reply)
    message = {"role": "assistant", "content": "Hi", "refusal": None, "annotations": []}
    assert reply["choices"] == [
        {"index": 0, "message": message, "logprobs": None, "finish_reason": "stop"}
    ]
    assert (reply["model"], reply["id"][:9]) == ("system", "chatcmpl-")
    assert reply["usage"]["prompt_tokens_details"] == {"cached_tokens": 0}


def test_the_openai_client_runs_a_tool_loop(serve):
    server = serve([calls("weather", "clock", city="Oslo"), {"template": "{toolOutputs}"}])
    create = server.openai.chat.completions.create
    (choice,) = create(model="system", messages=HI, tools=TOOLS).choices
    first, second = choice.message.tool_calls
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
    assert json.loads(first.function.arguments) == {"city": "Oslo"}
    history = [
        *HI,
        choice.message,
        result(second.id),
        result(first.id, [{"type": "text", "text": "rain"}]),
    ]
    assert create(model="system", messages=history).choices[0].message.content == "rain\nnoon"


def test_the_stream_helper_and_parse(serve):
    server = serve([calls("clock", "clock"), *[{"json": {"people": None, "name": "Oslo"}}] * 2])
    completions = server.openai.chat.completions
    strict = {"type": "function", "function": {"name": "clock", "strict": True}}
    with completions.stream(model="system", messages=HI, tools=[strict]) as stream:
        made = stream.get_final_completion().choices[0].message.tool_calls
    assert [(call.index, call.function.name, call.function.arguments) for call in made] == [
        (0, "clock", "{}"),
        (1, "clock", "{}"),
    ]
    assert made[0].id != made[1].id
    message = (
        completions.parse(model="system", messages=HI, response_format=City).choices[0].message
    )
    assert (message.parsed, message.content) == (
        City(name="Oslo", people=None),
        '{"name":"Oslo","people":null}',
    )
    with completions.stream(model="system", messages=HI, response_format=City) as stream:
        assert stream.get_final_completion().choices[0].message.parsed == message.parsed


@pytest.mark.parametrize("include_usage", [False, True])
def test_the_shape_of_a_stream(echo, include_usage):
    response = echo.chat(
        [said("user", "abcdef")], stream=True, stream_options={"include_usage": include_usage}
    )
    assert response.headers["content-type"].startswith("text/event-stream")
    assert response.headers["cache-control"] == "no-cache"
    *chunks, done = sse(response)
    assert (done, len({(chunk["id"], chunk["created"], chunk["model"]) for chunk in chunks})) == (
        "[DONE]",
        1,
    )
    if include_usage:
        last = chunks.pop()
        assert (last["choices"], last["usage"]["completion_tokens"]) == ([], 2)
    assert all(
        chunk.get("usage", "absent") == (None if include_usage else "absent") for chunk in chunks
    )
    deltas = [
        {"role": "assistant", "content": ""},
        {"content": "ab"},
        {"content": "cd"},
        {"content": "ef"},
        {},
    ]
    assert [chunk["choices"] for chunk in chunks] == [
        [{"index": 0, "delta": delta, "logprobs": None, "finish_reason": None if delta else "stop"}]
        for delta in deltas
    ]


@pytest.mark.parametrize(
    ("choice", "mode", "enabled"),
    [
        ("none", "disallowed", []),
        ("auto", "allowed", ["weather", "clock"]),
        ("required", "required", ["weather", "clock"]),
        (named("clock"), "required", ["clock"]),
        (
            {"type": "allowed_tools", "allowed_tools": {"mode": "auto", "tools": [named("clock")]}},
            "allowed",
            ["clock"],
        ),
        (
            {
                "type": "allowed_tools",
                "allowed_tools": {"mode": "required", "tools": [named("clock")]},
            },
            "required",
            ["clock"],
        ),
    ],
)
def test_every_tool_choice_reaches_the_model_also_after_a_result(echo, choice, mode, enabled):
    for messages in (HI, [*HI, calling("a"), result("a")]):
        assert echo.chat(messages, tools=TOOLS, tool_choice=choice).status_code == 200
        step = echo.model.steps[-1]
        assert (step.mode, [tool.name for tool in step.enabled]) == (mode, enabled)


def test_one_call_at_most_if_asked_and_only_for_offered_tools(serve):
    server = serve([calls("invented"), calls("clock", "weather")])
    (choice,) = server.chat(tools=TOOLS, parallel_tool_calls=False).json()["choices"]
    assert [call["function"]["name"] for call in choice["message"]["tool_calls"]] == ["clock"]
    assert server.model.steps[0].max_calls == 1


def test_harmless_fields_are_accepted(echo):
    neutral = {
        "n": 1,
        "logprobs": False,
        "top_logprobs": 0,
        "presence_penalty": 0,
        "frequency_penalty": 0.0,
    }
    neutral |= {
        "stop": [],
        "tools": [],
        "tool_choice": "auto",
        "response_format": {"type": "text"},
        "max_tokens": -1,
    }
    neutral |= {
        "user": "me",
        "logit_bias": {"1": 5},
        "reasoning_effort": "low",
        "unheard_of": {"x": 1},
    }
    for body in (
        neutral,
        dict.fromkeys([*neutral, "model", "stream", "temperature", "seed", "stream_options"]),
    ):
        assert echo.chat(**body).json()["choices"][0]["message"]["content"] == "Hi"


def test_max_completion_tokens_wins(echo):
    echo.chat(max_tokens=5, max_completion_tokens=7)
    assert echo.model.steps[-1].max_tokens == 7


def test_roles_are_reshaped_and_no_text_is_lost(serve):
    server = serve([], instructions="Own.")
    parts = [{"type": "text", "text": "one"}, {"type": "text", "text": "two"}]
    server.chat(
        [
            said("developer", "First."),
            said("assistant", "Hello."),
            said("user", parts),
            said("system", parts),
            said("user", "three"),
        ]
    )
    assert server.model.steps[-1].instructions == "Own.\n\nFirst."
    assert server.model.read == ["Hello.", "one\ntwo\n\none\ntwo\n\nthree"]


@pytest.mark.parametrize("arguments", ["{broken", "", "[1]", {"already": "parsed"}, None])
def test_a_poisoned_history_does_not_end_the_conversation(echo, arguments):
    history = [
        *HI,
        calling("odd id/1", arguments=arguments),
        result("odd id/1", None),
        calling("odd id/1"),
        result("odd id/1", "\ud83d"),
    ]
    assert echo.chat(history).json()["choices"][0]["message"]["content"] == "Hi\n\ufffd"


IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}


def formatted(schema):
    return {
        "response_format": {"type": "json_schema", "json_schema": {"name": "it", "schema": schema}}
    }


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("body", "code", "param"),
    [
        ({"messages": None}, "missing_required_parameter", "messages"),
        ({"messages": []}, "invalid_value", "messages"),
        ({"messages": "Hi"}, "invalid_type", "messages"),
        ({"messages": [said("robot", "Hi")]}, "invalid_value", "messages[0].role"),
        ({"messages": [said("user", 5)]}, "invalid_type", "messages[0].content"),
        ({"messages": [said("user", " ")]}, "invalid_last_message", "messages[0]"),
        ({"messages": [said("system", " ")]}, "invalid_last_message", "messages[0]"),
        ({"messages": [said("user", [IMAGE])]}, "invalid_image", "messages[0].content[0]"),
        (
            {"messages": [said("user", [IMAGE | {"image_url": "http://localhost/a.png"}])]},
            "unsupported_image_url",
            "messages[0].content[0]",
        ),
        ({"messages": [*HI, result("a")]}, "unknown_tool_call_id", "messages[1].tool_call_id"),
        (
            {"messages": [*HI, calling("a", "a"), result("a")]},
            "duplicate_tool_call_id",
            "messages[1].tool_calls[1].id",
        ),
        (
            {"messages": [*HI, calling("a", "b"), result("a")]},
            "missing_tool_output",
            "messages[1].tool_calls[1].id",
        ),
        (
            {"messages": [*HI, calling("a"), *HI]},
            "missing_tool_output",
            "messages[1].tool_calls[0].id",
        ),
        (
            {"messages": [*HI, calling("a"), result("a"), result("a")]},
            "duplicate_tool_output",
            "messages[3].tool_call_id",
        ),
        ({"temperature": "hot"}, "invalid_type", "temperature"),
        ({"top_p": 1.5}, "invalid_value", "top_p"),
        ({"seed": 2**70}, "invalid_value", "seed"),
        ({"n": 129}, "invalid_value", "n"),
        ({"max_tokens": 0}, "invalid_value", "max_tokens"),
        ({"stop": ["a"] * 1025}, "invalid_value", "stop"),
        ({"logprobs": True}, "unsupported_parameter", "logprobs"),
        ({"presence_penalty": 1}, "unsupported_parameter", "presence_penalty"),
        ({"tool_choice": "required"}, "invalid_value", "tool_choice"),
        ({"tool_choice": "always"}, "invalid_value", "tool_choice"),
        ({"tools": TOOLS, "tool_choice": named("other")}, "unknown_tool", "tool_choice"),
        ({"tools": [WEATHER, WEATHER]}, "invalid_value", "tools[1].function.name"),
        ({"tools": [{"type": "function"}]}, "missing_required_parameter", "tools[0].function"),
        (
            {"tools": [tool("a", properties={"b": {"type": "text"}})]},
            "invalid_schema",
            "tools[0].function.parameters.properties.b.type",
        ),
        (
            {"response_format": {"type": "json_schema", "json_schema": {}}},
            "missing_required_parameter",
            "response_format.json_schema.schema",
        ),
        (
            formatted({"type": "string", "minLength": 3, "maxLength": 2}),
            "invalid_schema",
            "response_format.json_schema.schema",
        ),
        ({"x_context_strategy": "best"}, "invalid_value", "x_context_strategy"),
        ({"x_context_max_turns": 0}, "invalid_value", "x_context_max_turns"),
    ],
)
def test_a_bad_request_is_a_400_that_names_its_field(echo, body, code, param, stream):
    response = echo.post(**{"messages": HI, "stream": stream} | body)
    assert failure(response) == (400, code, param)
    assert response.json()["error"].keys() == {"message", "type", "param", "code"}
    assert repr(param) in response.json()["error"]["message"]


def test_a_request_cannot_name_a_command(serve, tmp_path):
    server = serve([calls("touch")])
    reply = server.chat(tools=[tool("touch", f"touch {tmp_path}/ran")]).json()
    assert (reply["choices"][0]["finish_reason"], list(tmp_path.iterdir())) == ("tool_calls", [])


def content_of(server, **body):
    """Plain and streamed replies must match."""
    whole = server.chat(**body).json()["choices"][0]["message"]["content"]
    *chunks, _ = sse(server.chat(stream=True, **body))
    assert "".join(chunk["choices"][0]["delta"].get("content", "") for chunk in chunks) == whole
    return whole


@pytest.mark.parametrize(
    ("stop", "content"),
    [
        ("END", "one EN two "),
        (["two", "N t"], "one E"),
        ("threefold", "one EN two END three"),
        ("one", ""),
    ],
)
def test_no_part_of_a_stop_string_is_sent(serve, stop, content):
    assert (
        content_of(serve({"fallback": {"text": "one EN two END three", "chunks": 20}}), stop=stop)
        == content
    )


@given(
    st.lists(st.text("ab", max_size=4)), st.lists(st.text("ab", min_size=1, max_size=4), max_size=3)
)
def test_where_text_stops_does_not_depend_on_its_chunks(chunks, stops):
    def sent(pieces):
        text, held, stop = "", "", None
        for piece in pieces:
            ready, held, stop = split_at_stop(held + piece, stops)
            text += ready
            if stop:
                return text, stop
        return text + held, stop

    assert sent(chunks) == sent(["".join(chunks)])
    assert not any(stop in sent(chunks)[0] for stop in stops)


@pytest.mark.parametrize(
    "text", ['{"a": 1}', 'Sure:\n```json\n{"a": 1}\n```', 'Here it is: {"a": 1}. Enjoy!']
)
def test_json_object_drops_fences_and_prose(serve, text):
    assert (
        content_of(
            serve({"fallback": {"text": text}}), response_format={"type": "json_object"}, stop="a"
        )
        == '{"a":1}'
    )


def test_several_choices(serve):
    server = serve([{"text": word} for word in ("zero", "one", "two")] * 2)
    reply = server.chat(n=3, seed=7).json()
    assert [(c["index"], c["message"]["content"]) for c in reply["choices"]] == [
        (0, "zero"),
        (1, "one"),
        (2, "two"),
    ]
    assert (reply["usage"]["prompt_tokens"], reply["usage"]["completion_tokens"]) == (1, 3)
    assert [step.sampling.seed for step in server.model.steps] == [7, 8, 9]
    with server.openai.chat.completions.stream(model="system", messages=HI, n=3) as stream:
        assert [c.message.content for c in stream.get_final_completion().choices] == [
            "zero",
            "one",
            "two",
        ]


def test_a_refusal_is_a_reply(serve):
    server = serve({"fallback": {"error": "refusal", "message": "No."}})
    (choice,) = server.chat().json()["choices"]
    assert (
        choice["finish_reason"],
        choice["message"]["content"],
        choice["message"]["refusal"],
    ) == ("content_filter", None, "No.")
    assert sse(server.chat(stream=True))[1]["choices"][0]["delta"] == {"refusal": "No."}


@pytest.mark.parametrize(
    ("step", "status", "code", "kind"),
    [
        ({"error": "guardrail_violation"}, 400, "content_filter", "content_policy_violation"),
        (
            {"error": "context_size_exceeded"},
            400,
            "context_length_exceeded",
            "invalid_request_error",
        ),
        ({"error": "rate_limited"}, 429, "rate_limited", "rate_limit_error"),
        ({"error": "generation_failed"}, 500, "generation_failed", "server_error"),
        ({"error": "model_unavailable"}, 503, "model_unavailable", "server_error"),
        ({"json": "text"}, 500, "invalid_json_output", "server_error"),
    ],
)
def test_an_early_failure_is_an_http_error_even_for_a_stream(serve, step, status, code, kind):
    response = serve({"fallback": step}).chat(stream=True, **formatted({"type": "integer"}))
    assert (failure(response)[:2], response.json()["error"]["type"]) == ((status, code), kind)
    assert ("retry-after" in response.headers) == (status == 429)


def test_a_forced_call_never_slips_into_prose(serve):
    server = serve([*[calls("weather", city=7)] * 4, {"text": "Sunny."}])
    assert failure(server.chat(tools=TOOLS, tool_choice="required"))[:2] == (
        500,
        "generation_failed",
    )
