"""Anthropic's Messages API."""

import anthropic
import pydantic
import pytest
from support.command import calls
from support.server import HI, sse

PATH = "/v1/messages"
ASK = {"model": "system", "max_tokens": 100}
WEATHER = {
    "name": "weather",
    "input_schema": {"type": "object", "properties": {"city": {"type": "string"}}},
}


def test_the_anthropic_client_runs_a_tool_loop(serve):
    server = serve([calls("weather", "weather", city="Oslo"), {"template": "{toolOutputs}"}])
    messages = server.anthropic.messages
    with messages.stream(
        **ASK, messages=HI, tools=[WEATHER], tool_choice={"type": "any"}
    ) as stream:
        first = stream.get_final_message()
    assert (first.stop_reason, server.model.steps[0].mode) == ("tool_use", "required")
    assert [block.input for block in first.content] == [{"city": "Oslo"}] * 2
    assert first.usage.input_tokens > 0

    results = [
        {
            "type": "tool_result",
            "tool_use_id": first.content[0].id,
            "content": [{"type": "text", "text": "rain"}],
        },
        {
            "type": "tool_result",
            "tool_use_id": first.content[1].id,
            "content": "down",
            "is_error": True,
        },
    ]
    thought = {"type": "thinking", "thinking": "Hmm", "signature": ""}
    history = [
        *HI,
        {"role": "assistant", "content": [thought, *first.content]},
        {"role": "user", "content": results},
    ]
    second = messages.create(**ASK, messages=history, tools=[WEATHER])
    assert (second.content[0].text, second.stop_reason) == ("rain\nError: down", "end_turn")


def test_a_stream_and_a_reply_agree_on_why_they_stopped(echo):
    body = ASK | {"messages": [{"role": "user", "content": "one; two"}], "stop_sequences": [";"]}
    reply = anthropic.types.Message.model_validate(echo.post(PATH, **body).json())
    assert (reply.content[0].text, reply.stop_reason, reply.stop_sequence) == (
        "one",
        "stop_sequence",
        ";",
    )
    events = sse(echo.post(PATH, **body, stream=True))
    block = [f"content_block_{part}" for part in ("start", "delta", "stop")]
    order = ["message_start", *block, "message_delta", "message_stop"]
    assert [event["type"] for event in events] == order
    assert events[-2]["delta"] == {"stop_reason": "stop_sequence", "stop_sequence": ";"}


def test_parse_gives_a_typed_answer(serve):
    class Time(pydantic.BaseModel):
        hour: int

    messages = serve([{"json": {"hour": 9}}]).anthropic.messages
    assert messages.parse(**ASK, messages=HI, output_format=Time).parsed_output == Time(hour=9)


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ({"type": "none"}, ("disallowed", 64)),
        ({"type": "auto", "disable_parallel_tool_use": True}, ("allowed", 1)),
        ({"type": "tool", "name": "weather"}, ("required", 64)),
    ],
)
def test_tool_choices(echo, choice, expected):
    echo.post(
        PATH,
        **ASK,
        messages=HI,
        tools=[WEATHER, {"type": "web_search_20250305", "name": "web"}],
        tool_choice=choice,
    )
    assert (echo.model.steps[-1].mode, echo.model.steps[-1].max_calls) == expected


def test_the_billing_line_stays_out_and_a_late_system_message_stays_in_place(echo):
    system = [
        {"type": "text", "text": text}
        for text in ("x-anthropic-billing-header: cch=1f3;", "Be brief.")
    ]
    messages = [
        *HI,
        {"role": "assistant", "content": "Yes?"},
        {"role": "system", "content": "It is late."},
        *HI,
    ]
    echo.post(PATH, **ASK, system=system, messages=messages)
    assert (echo.model.steps[-1].instructions, echo.model.read) == (
        "Be brief.",
        ["Hi", "Yes?", "It is late.\n\nHi"],
    )


def test_count_tokens_counts_the_system_text_and_the_tools(echo):
    def count(**more):
        return echo.anthropic.messages.count_tokens(
            model="system", messages=HI, **more
        ).input_tokens

    more = {"system": "Be brief and kind.", "tools": [WEATHER]}
    assert count() < count(system=more["system"]) < count(**more)
    assert (
        count(**more)
        == echo.anthropic.messages.create(**ASK, messages=HI, **more).usage.input_tokens
    )


def test_errors_come_in_anthropics_form(echo):
    with pytest.raises(anthropic.NotFoundError) as raised:
        echo.anthropic.messages.create(**ASK | {"model": "other"}, messages=HI)
    assert (raised.value.body["type"], raised.value.body["error"]["type"]) == (
        "error",
        "not_found_error",
    )
    with pytest.raises(anthropic.BadRequestError, match=r"tools\[0\]\.input_schema\.type"):
        echo.anthropic.messages.create(
            **ASK, messages=HI, tools=[{"name": "a", "input_schema": {"type": "thing"}}]
        )
