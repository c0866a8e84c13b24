"""What comes of controlling the decoder: on real weights, and on a model with known wishes."""

import json
import math
from decimal import Decimal
from typing import Annotated, Literal

import pydantic
import pytest
from llguidance import LLParserLimits
from support.command import tool, wait_until
from support.fake_engine import model_that_writes
from support.server import HI, failure, request_bytes, serving, sse

from oam.decoding import lark

WEATHER = tool("weather", properties={"city": {"type": "string"}})
POEM = [{"role": "user", "content": "Do not call a tool. Write a poem about the sea."}]


@pytest.fixture(scope="module")
def real(smol):
    with serving(smol) as served:
        yield served


def choice_of(response):
    assert response.status_code == 200, response.text
    return response.json()["choices"][0]


def streamed(response):
    return [chunk["choices"][0] for chunk in sse(response)[:-1]]


def formatted(schema):
    return {
        "response_format": {"type": "json_schema", "json_schema": {"name": "it", "schema": schema}}
    }


def test_a_forced_call_holds_on_every_api(real):
    function, ask = WEATHER["function"], {"model": "system"}
    chat = real.openai.chat.completions.create(
        **ask, messages=POEM, tools=[WEATHER], tool_choice="required"
    )
    flat = {"type": "function"} | function
    response = real.openai.responses.create(**ask, input=POEM, tools=[flat], tool_choice="required")
    schema = {"name": "weather", "input_schema": function["parameters"]}
    message = real.anthropic.messages.create(
        **ask, max_tokens=900, messages=POEM, tools=[schema], tool_choice={"type": "any"}
    )
    assert chat.choices[0].message.content is None
    made = [
        json.loads(chat.choices[0].message.tool_calls[0].function.arguments),
        json.loads(response.output[0].arguments),
    ]
    assert [[*arguments] for arguments in (*made, message.content[0].input)] == [["city"]] * 3


def test_the_limit_is_reported_on_every_api_and_no_call_is_patched(real):
    choice = choice_of(real.chat(tools=[WEATHER], tool_choice="required", max_tokens=6))
    assert (
        choice["finish_reason"],
        choice["message"]["content"],
        "tool_calls" in choice["message"],
    ) == ("length", "", False)
    choice = choice_of(real.chat(max_tokens=2, **formatted(WEATHER["function"]["parameters"])))
    assert (choice["finish_reason"], choice["message"]["content"]) == ("length", '{"city')
    reply = sse(real.post("/v1/responses", input=POEM, max_output_tokens=2, stream=True))[-1]
    assert (reply["type"], reply["response"]["incomplete_details"]) == (
        "response.incomplete",
        {"reason": "max_output_tokens"},
    )
    assert (
        real.anthropic.messages.create(model="system", max_tokens=2, messages=POEM).stop_reason
        == "max_tokens"
    )


def test_json_streams_and_matches_the_plain_reply(real):
    body = {"temperature": 0, "max_tokens": 10**9} | formatted(WEATHER["function"]["parameters"])
    deltas = [
        choice["delta"].get("content", "") for choice in streamed(real.chat(stream=True, **body))
    ]
    assert len([*filter(None, deltas)]) > 1
    assert "".join(deltas) == choice_of(real.chat(**body))["message"]["content"]
    question = [{"role": "user", "content": 'Repeat this: {"city": "Oslo"}'}]
    reply = real.chat(question, response_format={"type": "json_object"}, max_tokens=200)
    assert isinstance(json.loads(choice_of(reply)["message"]["content"]), dict)


def test_logprobs_cover_the_text_also_where_the_grammar_forces_it(real):
    for more in ({}, formatted(WEATHER["function"]["parameters"])):
        choice = choice_of(
            real.chat(logprobs=True, top_logprobs=3, temperature=0, max_tokens=8, **more)
        )
        scores = choice["logprobs"]["content"]
        assert (
            b"".join(bytes(score["bytes"]) for score in scores).decode()
            == choice["message"]["content"]
        )
        for score in scores:
            best = [other["logprob"] for other in score["top_logprobs"]]
            assert (len(best), best) == (3, sorted(best, reverse=True))
            assert sum(map(math.exp, best)) <= 1.001
            assert more or score["logprob"] == best[0]


def test_seeds_repeat_and_penalties_bite(real):
    def text(**options):
        return choice_of(real.chat(**{"messages": POEM, "max_tokens": 12} | options))["message"][
            "content"
        ]

    text()  # from here on the prompt comes from the cache, and every pass is the same
    assert (
        text(temperature=1.5, seed=1)
        == text(temperature=1.5, seed=1)
        != text(temperature=1.5, seed=2)
    )
    bored, obsessed = (
        text(temperature=0, max_tokens=40, frequency_penalty=p).split() for p in (2, -2)
    )
    assert len(set(bored)) > 1.5 * len(set(obsessed))


def test_an_overflow_says_what_takes_the_room(real):
    call = {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "weather"}}]}
    response = real.chat(
        [*HI, call, {"role": "tool", "tool_call_id": "1", "content": "rain " * 9000}], stream=True
    )
    assert failure(response)[:2] == (400, "context_length_exceeded")
    assert "tool results 900" in response.text
    assert "holds 8192" in response.text


def test_characters_that_take_turns_stay_cached(real):
    def usage(name):
        persona = {
            "role": "system",
            "content": f"{name} is your name. " + "You sell fish at the harbour. " * 8,
        }
        return real.chat([persona, *HI], max_tokens=1).json()["usage"]

    names = ["Ana", "Ben", "Cy"]
    assert all(usage(name)["prompt_tokens_details"]["cached_tokens"] < 10 for name in names)
    assert all(
        u["prompt_tokens_details"]["cached_tokens"] == u["prompt_tokens"] - 1
        for u in map(usage, names)
    )


def test_a_long_prompt_holds_up_nobody_and_ends_with_its_client(real):
    with real.connect(
        request_bytes(messages=[{"role": "user", "content": "The tide is high. " * 1500}])
    ):
        wait_until(lambda: real.health()["active_requests"] == 1)
        assert choice_of(real.chat(max_tokens=2))["message"]["content"]
        assert real.health()["active_requests"] == 1
    wait_until(lambda: real.health()["active_requests"] == 0)


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]
    lives: Annotated[int, pydantic.Field(ge=1, le=9)]


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]
    friends: list[Dog] = []


class Order(pydantic.BaseModel):
    reasoning: str = pydantic.Field(description="Why this pet.", max_length=10_000)
    pet: Cat | Dog = pydantic.Field(discriminator="kind")
    price: Decimal
    size: tuple[int, str]
    tags: set[str]
    extras: dict[str, float | None]


ORDER = (
    '{"reasoning": "Kind 🙂", "pet": {"kind": "dog", "friends": [{"kind": "dog"}]},'
    ' "price": "12.50", "size": [3, "kg"], "tags": ["a"], "extras": {"x": null}}'
)
ZOD = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "type": "object",
    "properties": {
        "mail": {
            "type": "string",
            "format": "email",
            "pattern": "^(?!\\.)(?!.*\\.\\.)[\\w-.]+@[a-z.]+$",
        },
        "count": {"type": "integer", "minimum": -9007199254740991, "maximum": 9007199254740991},
        "pages": {
            "type": "array",
            "maxItems": 10_000,
            "items": {
                "type": "array",
                "maxItems": 10_000,
                "items": {"type": "string", "maxLength": 10_000},
            },
        },
        "scores": {
            "type": "object",
            "propertyNames": {"type": "string"},
            "additionalProperties": {"type": "number"},
        },
    },
    "required": ["mail", "count", "pages", "scores"],
    "additionalProperties": False,
}


@pytest.mark.parametrize(
    ("schema", "wish"),
    [
        (Order.model_json_schema(), ORDER),
        (ZOD, '{"mail": "a-b@c.de", "count": -12, "pages": [["x"]], "scores": {"k": 1.5}}'),
    ],
    ids=["pydantic", "zod"],
)
def test_a_generated_schema_keeps_its_meaning_as_an_answer_and_as_arguments(serve, schema, wish):
    with model_that_writes(
        wish, f'<tool_call>[{{"name": "it", "arguments": {wish}}}]</tool_call>'
    ) as model:
        server = serve(model)
        response = server.chat(**formatted(schema))
        assert choice_of(response)["message"]["content"] == wish
        assert "is not enforced" in response.headers["x-oam-warning"]
        tools = [{"function": {"name": "it", "parameters": schema}}]
        (call,) = choice_of(server.chat(tools=tools, tool_choice="required"))["message"][
            "tool_calls"
        ]
        assert json.loads(call["function"]["arguments"]) == json.loads(wish)


def test_the_model_is_shown_the_schemas_descriptions(serve):
    with model_that_writes(ORDER) as model:
        count = serve(model).anthropic.messages.count_tokens
        described = {
            "type": "object",
            "properties": {"why": {"type": "string", "description": "Z" * 500}},
        }
        form = {"format": {"type": "json_schema", "schema": described}}
        assert count(model="system", messages=HI, output_config=form).input_tokens > 500


def test_an_answer_that_breaks_an_unenforced_rule_is_never_a_success(serve):
    numbers = {"type": "array", "items": {"type": "integer"}, "uniqueItems": True}
    schema = {"type": "object", "properties": {"numbers": numbers}, "required": ["numbers"]}
    with model_that_writes('{"numbers": [1, 1]}') as model:
        assert failure(serve(model).chat(stream=True, **formatted(schema)))[:2] == (
            500,
            "invalid_json_output",
        )


def test_one_schema_that_the_decoder_cannot_take_does_not_sink_the_rest(serve, caplog, monkeypatch):
    # The real limit takes a schema far larger than a test should read.
    monkeypatch.setattr(lark, "LIMITS", LLParserLimits(max_grammar_size=60))
    wide = {"properties": {f"field_{n}": {"type": "integer"} for n in range(40)}}
    tools = [{"function": {"name": "wide", "parameters": wide}}, WEATHER]
    for name, arguments in (("weather", {"city": "Oslo"}), ("wide", {"field_3": 1})):
        wish = json.dumps({"name": name, "arguments": arguments})
        with model_that_writes(f"<tool_call>[{wish}]</tool_call>") as model:
            (call,) = choice_of(serve(model).chat(tools=tools))["message"]["tool_calls"]
        assert (call["function"]["name"], json.loads(call["function"]["arguments"])) == (
            name,
            arguments,
        )
    assert {record.args[0] for record in caplog.records} == {"wide"}


def test_a_character_or_a_stop_string_may_span_tokens(serve):
    with model_that_writes("é🙂 end 東京") as model:
        server = serve(model)
        deltas = [
            choice["delta"].get("content")
            for choice in streamed(server.chat(stream=True, stop="d 東"))
        ]
        assert "".join(filter(None, deltas)) == "é🙂 en"
        reply = server.chat(stop=" end", logprobs=True).json()
        assert (
            bytes(s["bytes"][0] for s in reply["choices"][0]["logprobs"]["content"])
            == "é🙂".encode()
        )
        assert reply["usage"]["completion_tokens"] >= 6
