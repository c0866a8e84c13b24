"""Bad input is never a 500: valid requests with one value, anywhere, replaced or removed."""

import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

SCHEMA = {
    "type": "object",
    "properties": {
        "a": {"anyOf": [{"$ref": "#/$defs/A"}, {"enum": [1, "b"]}], "description": "It."},
        "b": {"type": "array", "items": {"type": "number", "minimum": 0}, "maxItems": 2},
        "c": {"type": "string", "pattern": "^a", "format": "date", "title": "C", "default": "a"},
    },
    "required": ["a"],
    "x-order": ["b"],
    "$defs": {"A": {"additionalProperties": {"type": "string"}}},
}
SHARED = {
    "model": "system",
    "stream": False,
    "temperature": 1,
    "x_context_strategy": "sliding-window",
    "x_context_max_turns": 3,
}
FUNCTION = {"name": "f", "description": "F.", "parameters": SCHEMA}
BODIES = {
    "/v1/chat/completions": {
        "messages": [
            {"role": "system", "content": [{"type": "text", "text": "S"}]},
            {"role": "user", "content": "U"},
            {
                "role": "assistant",
                "tool_calls": [{"id": "1", "function": {"name": "f", "arguments": "{}"}}],
            },
            {"role": "tool", "tool_call_id": "1", "content": "R"},
        ],
        "tools": [{"type": "function", "function": FUNCTION}],
        "tool_choice": {
            "type": "allowed_tools",
            "allowed_tools": {"mode": "auto", "tools": [{"function": {"name": "f"}}]},
        },
        "response_format": {"type": "text"},
        "stream_options": {"include_usage": True},
        "stop": ["x"],
        "seed": 1,
        "max_tokens": 9,
    },
    "/v1/responses": {
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "U"}]},
            {
                "type": "function_call",
                "call_id": "1",
                "name": "f",
                "namespace": "n",
                "arguments": "{}",
            },
            {"type": "function_call_output", "call_id": "1", "output": "R"},
        ],
        "tools": [
            {"type": "namespace", "name": "n", "tools": [{"type": "function", "name": "f"}]},
            {"type": "custom", "name": "c", "format": {"definition": "start: /a/"}},
        ],
        "tool_choice": {
            "type": "allowed_tools",
            "mode": "auto",
            "tools": [{"type": "custom", "name": "c"}],
        },
        "text": {"format": {"type": "text"}},
        "metadata": {"a": "b"},
    },
    "/v1/messages": {
        "system": [{"type": "text", "text": "S"}],
        "messages": [
            {
                "role": "user",
                "content": [{"type": "document", "source": {"type": "text", "data": "D"}}],
            },
            {
                "role": "assistant",
                "content": [{"type": "tool_use", "id": "1", "name": "f", "input": {}}],
            },
            {
                "role": "user",
                "content": [{"type": "tool_result", "tool_use_id": "1", "content": "R"}],
            },
        ],
        "tools": [{"name": "f", "input_schema": SCHEMA}],
        "tool_choice": {"type": "tool", "name": "f"},
        "output_config": {"format": {"type": "text"}},
    },
}
BODIES["/v1/messages/count_tokens"] = BODIES["/v1/messages"]
BODIES["/v1/completions"] = {"prompt": ["P", "Q"], "suffix": "S", "n": 2, "echo": True, "stop": "x"}
BODIES["/api/generate"] = {
    "prompt": "P",
    "suffix": "",
    "raw": True,
    "keep_alive": "1m",
    "images": [],
}
BODIES["/api/chat"] = {
    "messages": [
        {"role": "user", "content": "U", "images": []},
        {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": {}}}]},
        {"role": "tool", "tool_name": "f", "content": "R"},
    ],
    "options": {"seed": 1, "num_predict": 9, "stop": ["x"], "top_k": 3, "num_ctx": 9},
    "think": "low",
    "keep_alive": 5,
}
ODD = [
    ...,
    None,
    True,
    -1,
    0.5,
    10**30,
    "",
    "é\n\0",
    "#",
    "x" * 300,
    [],
    [None],
    [[]],
    {},
    {"type": []},
]


def paths(value, path=()):
    members = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value)
        if isinstance(value, list)
        else ()
    )
    return [
        inner for key, member in members for inner in [(*path, key), *paths(member, (*path, key))]
    ]


@pytest.mark.parametrize("route", BODIES)
@settings(max_examples=250)
@given(data=st.data())
def test_any_body_gets_a_reply_or_a_client_error(echo, route, data):
    body = copy.deepcopy(SHARED | BODIES[route])
    *way, last = data.draw(st.sampled_from(paths(body)))
    parent = body
    for step in way:
        parent = parent[step]
    parent[last] = data.draw(st.sampled_from(ODD))
    if parent[last] is ...:
        del parent[last]
    assert echo.post(route, **body).status_code in (200, 400, 404)


@pytest.mark.parametrize("route", BODIES)
def test_the_unchanged_bodies_are_valid(echo, route):
    assert echo.post(route, **SHARED | BODIES[route]).status_code == 200
