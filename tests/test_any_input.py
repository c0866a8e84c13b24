"""The parsers that we wrote, on generated input: a right result or a named error, and no crash."""

import json
from contextlib import suppress

import msgspec
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from oam import Agent, OamError, Partial, ScriptedModel, Tool
from oam.cli.talking.code_blocks import first_block
from oam.families.known import SMOLLM2
from oam.families.parsing import parse_calls
from oam.families.signatures import signatures
from oam.models.upstream.reply import Chunk, Reply
from oam.schema.dialect import generation_schema
from oam.schema.schema import Schema


def nested(leaves, keys):
    return st.recursive(
        leaves, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(keys, inner, max_size=4)
    )


SCALARS = (
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False)
)
VALUES = nested(SCALARS | st.text(), st.text(max_size=3))
CALLS = st.lists(
    st.tuples(st.sampled_from(["a", "b"]), st.dictionaries(st.text(), VALUES)), max_size=3
)
PIECES = [
    "{",
    "}",
    "[",
    "]",
    '"',
    ":",
    ",",
    '"name"',
    '"arguments"',
    "1",
    "\\",
    "```",
    "\n",
    "<think>",
]
NOISE = st.lists(st.sampled_from(PIECES)).map("".join)


@given(CALLS)
def test_calls_are_read_whatever_their_arguments_hold(calls):
    listed = json.dumps([{"name": name, "arguments": arguments} for name, arguments in calls])
    assume(calls)
    read = parse_calls(f"<tool_call>{listed}</tool_call>", [SMOLLM2.syntax], {"a": {}, "b": {}})
    assert [(c.name, c.arguments) for c in read] == calls


@given(CALLS, st.integers(1, 9), st.booleans())
def test_streamed_calls_are_the_same_however_they_are_cut(calls, size, is_indexed):
    reply = Reply()
    for number, (name, arguments) in enumerate(calls):
        text, index = json.dumps(arguments), number if is_indexed else 0
        parts = [{"id": str(number), "function": {"name": name}}]
        parts += [
            {"function": {"arguments": text[at : at + size]}} for at in range(0, len(text), size)
        ]
        for part in parts:
            delta = {"tool_calls": [part | {"index": index}]}
            reply.add(msgspec.convert({"choices": [{"delta": delta}]}, Chunk))
    assert [(call.name, call.arguments) for call in reply.calls()] == calls


@given(VALUES, st.integers(1, 50))
def test_partial_json_ends_as_the_whole_value(value, chunks):
    model = ScriptedModel([{"json": value, "chunks": chunks}])
    *events, outcome = Agent(model=model).stream("Go", schema={})
    assert [e.value for e in events if isinstance(e, Partial)][-1] == outcome.value == value


@given(NOISE)
def test_a_broken_structured_answer_is_never_a_success(text):
    agent = Agent(model=ScriptedModel([{"text": text, "chunks": 99}]), max_attempts=1)
    try:
        assert isinstance(agent.respond_sync("Go", schema={"type": "object"}).value, dict)
    except OamError as error:
        assert error.code == "generation_failed"


@given(NOISE)
def test_code_comes_from_the_answer(text):
    with suppress(OamError):
        assert first_block(text)[1] in text


KEYWORDS = """type properties required items prefixItems enum const anyOf oneOf allOf not if
    additionalProperties patternProperties propertyNames pattern format minimum maximum multipleOf
    exclusiveMinimum minLength maxItems minItems minProperties description title default x-order
    $ref $defs $id $schema dependencies unevaluatedItems a"""
WORDS = "object array string integer number null a # #/$defs/a #/properties/a ^a ( date draft-04"
SCHEMAS = st.dictionaries(
    st.sampled_from(KEYWORDS.split()),
    nested(SCALARS | st.sampled_from(WORDS.split()), st.sampled_from(KEYWORDS.split())),
    max_size=3,
)


@pytest.mark.parametrize("as_argument", [False, True])
@given(SCHEMAS)
def test_any_schema_is_rewritten_or_refused_with_a_place(as_argument, document):
    try:
        if as_argument:
            tool = Tool("a", "", {"properties": {"a": document}})
            assert signatures([tool]) and tool.generation_schema
        else:
            assert isinstance(generation_schema(Schema(document).shape, "Answer"), dict)
    except OamError as error:
        assert ": $" in error.message
