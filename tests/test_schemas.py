"""A schema keeps its meaning on the way to the grammar. The judge is an independent validator."""

import json

import jsonschema
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from support.fake_engine import FakeRunner, fake_engine, vocabulary
from test_engine import one_by_one

from oam import OamError
from oam.core.sampling import Sampling
from oam.decoding.grammar import answer_grammar
from oam.engine.constraint import Constraint
from oam.engine.request import Branch, Request
from oam.families.signatures import outline
from oam.schema.dialect import generation_schema
from oam.schema.schema import Schema

WORDS = vocabulary()
STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def can_write(schema, value):
    constraint = Constraint([Branch("json", answer_grammar(schema.shape))], WORDS)
    for token in [*WORDS.encode_text(json.dumps(value, ensure_ascii=False)), WORDS.ends[0]]:
        if not constraint.allows(token):
            return False
        constraint.consume(token)
    return True


@pytest.mark.parametrize(
    ("document", "good", "bad"),
    [
        ({"type": ["string", "null"], "maxLength": 2}, ["ab", None], ["abc", 1]),
        ({"enum": [1, 5, "five", None]}, [1, 5, "five", None], [3, "5"]),
        ({"type": "string", "enum": ["a", 1]}, ["a"], [1]),
        ({"type": "number", "exclusiveMinimum": 0, "maximum": 1}, [0.5, 1], [0, 1.5]),
        ({"type": "integer", "minimum": 0, "exclusiveMinimum": True}, [1], [0]),
        ({"type": "integer", "minimum": -(2**53) + 1, "multipleOf": 5}, [-10], [7]),
        (
            {"type": "integer", "minimum": 1, "exclusiveMaximum": 4102444800, "multipleOf": 86400},
            [86400, 1700006400, 4102358400],
            [0, 1700006401, 4102444800],
        ),
        ({"type": "string", "pattern": "b+"}, ["abba"], ["a"]),
        ({"type": "string", "pattern": r"^[\w-.]{,3}[.-\d]\Z"}, ["a-.-", "7"], ["a/-", "abcd-"]),
        ({"type": "string", "format": "date"}, ["2024-02-29"], ["soon"]),
        ({"items": [STRING, INTEGER], "additionalItems": False}, [["a", 1]], [[1], ["a", 1, 2]]),
        ({"prefixItems": [STRING], "items": INTEGER}, [["a", 1, 2]], [["a", "b"]]),
        ({"additionalProperties": INTEGER}, [{}, {"any": 1}], [{"any": "x"}]),
        ({"type": "object"}, [{"any": [1]}], [[]]),
        ({"type": "object", "propertyNames": {"pattern": "^x"}}, [{"x1": 1}], [{"y": 1}]),
        (
            {"propertyNames": {"enum": ["a", "b"]}, "additionalProperties": INTEGER},
            [{"b": 1}],
            [{"c": 1}],
        ),
        ({"properties": {"a": INTEGER}, "required": ["a", "b"]}, [{"a": 1, "b": "x"}], [{"a": 1}]),
        (
            {"properties": {"$ref": STRING, "enum": INTEGER}},
            [{"$ref": "#/no", "enum": 1}],
            [{"enum": ""}],
        ),
        (
            {
                "allOf": [
                    {"properties": {"a": INTEGER}, "required": ["a"]},
                    {"properties": {"b": STRING}},
                ]
            },
            [{"a": 1, "b": "x"}],
            [{"b": "x"}],
        ),
        ({"enum": [[1], ["a"]], "items": STRING}, [["a"]], [[1]]),
        ({"minimum": 1, "allOf": [{"anyOf": [INTEGER, STRING]}]}, [1, "a"], [0, None]),
        ({"allOf": [{"type": "number"}, {"type": "integer", "maximum": 3}]}, [3], [2.5, 4]),
        (
            {
                "properties": {"a": INTEGER, "b": INTEGER},
                "anyOf": [{"required": ["a"]}, {"required": ["b"]}],
            },
            [{"a": 1}, {"b": 1}],
            [{}],
        ),
        (
            {"properties": {"kids": {"items": {"$ref": "#"}}}},
            [{"kids": [{"kids": []}]}],
            [{"kids": [1]}],
        ),
        (
            {"$ref": "#/definitions/a~1b", "definitions": {"a/b": {"items": INTEGER}}},
            [[1]],
            [["x"]],
        ),
        (
            {"items": {"$ref": "#n"}, "$defs": {"N": {"$anchor": "n", "type": "integer"}}},
            [[1]],
            [["x"]],
        ),
        (
            {"properties": {"a": {"items": STRING}, "b": {"$ref": "#/properties/a"}}},
            [{"b": ["x"]}],
            [{"b": [1]}],
        ),
        (
            {"items": {"items": STRING | {"maxLength": 10_000}, "maxItems": 10_000}},
            [[["a" * 300]]],
            [[[1]]],
        ),
        (INTEGER | {"minimum": 1 - 2**53, "maximum": 2**53 - 1}, [2**53 - 1, -7], [2**53]),
        ({"$schema": "http://example.com/own#", "type": "boolean"}, [True], [0]),
    ],
)
def test_the_grammar_takes_what_is_valid_and_nothing_else(document, good, bad):
    schema = Schema(document)
    assert schema.warnings == ()
    assert [value for value in good + bad if can_write(schema, value)] == good
    assert [schema.problem(value) for value in good] == [None] * len(good)


@pytest.mark.parametrize(
    ("document", "keyword", "good", "bad"),
    [
        ({"items": INTEGER, "uniqueItems": True}, "uniqueItems", [1, 2], [1, 1]),
        ({"type": "string", "pattern": "^(?!no)"}, "pattern", "yes", "no"),
        ({"type": "integer", "not": {"const": 3}}, "not", 2, 3),
        ({"type": "integer", "maximum": 2**70}, "maximum", 2**69, 2**71),
        ({"oneOf": [INTEGER, {"type": "number"}]}, "oneOf", 1.5, 1),
        (
            {"properties": {"a": {}}, "if": {"required": ["a"]}, "then": {"required": ["b"]}},
            "if",
            {"a": 1, "b": 1},
            {"a": 1},
        ),
    ],
)
def test_what_the_grammar_cannot_hold_is_reported_and_checked_afterwards(
    document, keyword, good, bad
):
    schema = Schema(document)
    assert schema.warnings == (f"#: '{keyword}' is not enforced while the model writes",)
    assert keyword == "oneOf" or f'"{keyword}"' in outline(schema.shape)
    assert can_write(schema, good)
    assert schema.problem(good) is None
    assert schema.problem(bad)


@pytest.mark.parametrize(
    "document",
    [
        False,
        {"enum": []},
        {"allOf": [STRING, INTEGER]},
        {"type": "integer", "minimum": 1.2, "maximum": 1.8},
        {"type": "string", "pattern": "^abc$", "maxLength": 2},
        {"type": "array", "items": False, "minItems": 1},
        {"type": "array", "items": {"type": "boolean"}, "uniqueItems": True, "minItems": 3},
        {"type": "object", "properties": {"self": {"$ref": "#"}}, "required": ["self"]},
    ],
)
def test_a_schema_that_nothing_satisfies_is_refused(document):
    with pytest.raises(OamError, match="no value can satisfy"):
        Schema(document)


def test_references_that_double_stay_small_and_branches_that_do_are_refused():
    levels = {
        f"L{n}": {"properties": {key: {"$ref": f"#/$defs/L{n + 1}"} for key in "ab"}}
        for n in range(40)
    }
    assert (
        len(outline(Schema({"$ref": "#/$defs/L0", "$defs": levels | {"L40": STRING}}).shape)) < 2000
    )
    choices = [{"anyOf": [{"minLength": n}, {"maxLength": 99 - n}]} for n in range(30)]
    with pytest.raises(OamError, match="expands to more than"):
        Schema({"allOf": choices})


names = st.sampled_from("abc")
bounds = st.integers(-3, 4)
sizes = st.integers(0, 3)
leaves = st.one_of(
    st.sampled_from(
        [True, {}, {"type": "boolean"}, {"type": ["null", "integer"]}, {"$ref": "#/$defs/Shared"}]
    ),
    st.fixed_dictionaries(
        {"type": st.sampled_from(["integer", "number"])},
        optional={"minimum": bounds, "exclusiveMaximum": bounds},
    ),
    st.fixed_dictionaries(
        {"type": st.just("string")},
        optional={"minLength": sizes, "maxLength": sizes, "pattern": st.just("^[ab]*$")},
    ),
    st.fixed_dictionaries(
        {
            "enum": st.lists(
                st.sampled_from([1, 2.5, "a", None, [1], {"a": 1}]), min_size=1, max_size=3
            )
        }
    ),
)


def compounds(inner):
    members = {
        "properties": st.dictionaries(names, inner, max_size=3),
        "required": st.lists(names, unique=True),
        "additionalProperties": st.just(False) | inner,
        "minProperties": sizes,
    }
    items = {
        "items": inner,
        "prefixItems": st.lists(inner, min_size=1, max_size=2),
        "minItems": sizes,
        "maxItems": sizes,
    }
    return st.one_of(
        st.fixed_dictionaries({"type": st.just("object")}, optional=members),
        st.fixed_dictionaries({"type": st.just("array")}, optional=items),
        st.dictionaries(
            st.sampled_from(["anyOf", "allOf", "oneOf"]),
            st.lists(inner, min_size=1, max_size=3),
            min_size=1,
        ),
    )


SHARED = {
    "Shared": {"type": "object", "properties": {"a": INTEGER, "b": {"$ref": "#/$defs/Shared"}}}
}


@settings(max_examples=150)
@given(compounds(st.recursive(leaves, compounds, max_leaves=6)), st.integers(0, 99))
def test_without_a_warning_whatever_the_grammar_writes_is_valid(document, seed):
    document |= {"$defs": SHARED}
    try:
        schema = Schema(document)
    except OamError:
        assume(False)
    assert outline(schema.shape)
    jsonschema.Draft202012Validator.check_schema(generation_schema(schema.shape, "It"))
    branch = Branch("json", answer_grammar(schema.shape))
    with fake_engine(FakeRunner(len(WORDS.pieces)), WORDS) as engine:
        (finish,) = one_by_one(
            engine, Request([seed], [branch], 200, Sampling(temperature=3, seed=seed))
        )
    assume(finish.ending == "whole" and not schema.warnings)
    jsonschema.validate(
        json.loads(b"".join(WORDS.pieces[token] for token in finish.tokens)), document
    )
