"""The Responses API."""

import openai
import pydantic
import pytest
from support.command import calls
from support.server import failure, sse

PATH = "/v1/responses"
CLOCK = {
    "type": "function",
    "name": "clock",
    "parameters": {"type": "object", "properties": {}},
    "strict": False,
}
EVENT = pydantic.TypeAdapter(openai.types.responses.ResponseStreamEvent)


def kinds(events):
    return [event["type"].removeprefix("response.") for event in events]


def test_a_reply_echoes_its_request(echo):
    reply = echo.post(
        PATH,
        input="Hi",
        instructions="Brief.",
        metadata={"a": "b"},
        store=True,
        reasoning={"effort": "low"},
    ).json()
    assert openai.types.responses.Response.model_validate(reply).output_text == "Hi"
    assert (reply["status"], reply["store"], reply["metadata"], reply["reasoning"]) == (
        "completed",
        True,
        {"a": "b"},
        None,
    )
    assert reply["output"][0]["content"] == [
        {"type": "output_text", "text": "Hi", "annotations": []}
    ]
    assert echo.model.steps[-1].instructions == reply["instructions"] == "Brief."


def test_the_openai_client_runs_a_tool_loop_and_parses(serve):
    class Time(pydantic.BaseModel):
        hour: int

    server = serve([calls("clock", "clock"), {"template": '{"hour": {toolOutput}}'}])
    history = [
        {"role": "user", "content": [{"type": "input_text", "text": "When?"}]},
        {"type": "reasoning", "summary": []},
    ]
    choice = {"type": "function", "name": "clock"}
    made = server.openai.responses.create(
        model="system", input=history, tools=[CLOCK], tool_choice=choice
    ).output
    assert server.model.steps[0].mode == "required"
    history += made + [
        {"type": "function_call_output", "call_id": call.call_id, "output": "12"} for call in made
    ]
    assert server.openai.responses.parse(
        model="system", input=history, text_format=Time
    ).output_parsed == Time(hour=12)
    assert server.model.read == ["When?", ["clock", "clock"], "12", "12"]


@pytest.mark.parametrize(
    ("step", "middle"),
    [
        (
            {"text": "ab", "chunks": 1},
            "content_part.added output_text.delta output_text.done content_part.done",
        ),
        ({"text": ""}, "content_part.added output_text.done content_part.done"),
        ({"error": "refusal"}, "content_part.added refusal.delta refusal.done content_part.done"),
        (calls("clock"), "function_call_arguments.delta function_call_arguments.done"),
    ],
)
def test_a_stream_opens_and_closes_every_item_and_part(serve, step, middle):
    server = serve({"fallback": step})
    response = server.post(PATH, input="Hi", tools=[CLOCK], stream=True)
    events = sse(response)
    assert (
        kinds(events)
        == f"created in_progress output_item.added {middle} output_item.done completed".split()
    )
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert all(f"event: {EVENT.validate_python(event).type}\n" in response.text for event in events)
    assert events[-1]["response"]["output"] == [events[-2]["item"]]
    with server.openai.responses.stream(model="system", input="Hi", tools=[CLOCK]) as stream:
        assert stream.get_final_response().status == "completed"


def test_namespaces_and_custom_tools_map_back_and_hosted_ones_are_skipped(serve):
    long_name = "x" * 60
    tools = [{"type": "web_search"}, {"type": "custom", "name": "patch"}]
    tools += [
        {
            "type": "namespace",
            "name": "mcp__time__",
            "description": "",
            "tools": [CLOCK, CLOCK | {"name": long_name}],
        }
    ]
    probe = serve([])
    assert (
        "'web_search' is not available"
        in probe.post(PATH, input="Go", tools=tools).headers["x-oam-warning"]
    )
    names = [tool.name for tool in probe.model.steps[0].tools]
    assert names[:2] == ["patch", "mcp__time__clock"]

    server = serve([calls(*names, input="diff")])
    output = sse(server.post(PATH, input="Go", tools=tools, stream=True))[-1]["response"]["output"]
    assert [(item["type"], item["name"], item.get("namespace")) for item in output] == [
        ("custom_tool_call", "patch", None),
        ("function_call", "clock", "mcp__time__"),
        ("function_call", long_name, "mcp__time__"),
    ]
    assert output[0]["input"] == "diff"
    results = [
        {"type": f"{item['type']}_output", "call_id": item["call_id"], "output": "ok"}
        for item in output
    ]
    server.post(PATH, input=[{"role": "user", "content": "Go"}, *output, *results], tools=tools)
    assert server.model.read == ["Go", names, "ok", "ok", "ok"]


@pytest.mark.parametrize(
    ("body", "expected", "mention"),
    [
        ({"conversation": "conv_1"}, (501, None, None), "conversation"),
        ({"background": True}, (501, None, None), "background"),
        ({"input": ""}, (400, "invalid_value", "input"), "'input'"),
        (
            {"input": [{"role": "user", "content": ""}]},
            (400, "invalid_last_message", "input"),
            "last",
        ),
        (
            {"input": [{"type": "function_call_output", "call_id": "a"}]},
            (400, "unknown_tool_call_id", "input[0].call_id"),
            "'a'",
        ),
        (
            {"text": {"format": {"type": "json_schema", "schema": False}}},
            (400, "invalid_schema", "text.format.schema"),
            "satisfy",
        ),
    ],
)
def test_what_cannot_be_done_is_named(echo, body, expected, mention):
    response = echo.post(PATH, **{"input": "Hi"} | body)
    assert failure(response) == expected
    assert mention in response.json()["error"]["message"]
