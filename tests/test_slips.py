"""Input that would be passed over in silence is named, with the likely fix, at every door."""

import json

import pytest
from support.command import calls, tool

from oam import Agent, OamError, ScriptedModel, open_model
from oam.schema.schema import Schema

STRING = {"type": "string"}
CITY = {"type": "object", "properties": {"city": STRING}}
HELLO = [{"role": "user", "content": "Hi"}]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ({"type": "object", "propertys": {"a": STRING}}, r'\$\.propertys: .* "properties"'),
        ({"items": CITY | {"requird": ["city"]}}, r'\$\.items\.requird: .* "required"'),
        ({"properties": {"a": {"tpye": "string"}}}, r'a\.tpye: .* "type"'),
        (STRING | {"max_length": 3}, '"maxLength"'),
        ({"name": "string"}, r'\$\.name: .*"properties": {"name": {"type": "string"}}'),
        ({"name": "Ada", "age": 36}, r"\$\.name: this is no keyword"),
        ({"type": "object", "name": STRING}, r"\$\.name: this is no keyword"),
        ({"properties": {"name": "string"}}, r'name: .* write {"type": "string"}'),
        ({"name": "person", "schema": CITY}, r"\$\.schema: .* not inside this key"),
        ({"$ref": "#"}, "in a circle"),
        ({"$defs": {"a": {"allOf": [{"$ref": "#"}]}}, "$ref": "#/$defs/a"}, "in a circle"),
        ({"properties": {"a": {"$ref": "#/properties/a"}}}, r"a\.\$ref: .* in a circle"),
    ],
)
def test_a_slip_in_a_schema(document, message):
    with pytest.raises(OamError, match=message):
        Agent(model=ScriptedModel([])).respond_sync("Hi", schema=document)


@pytest.mark.parametrize(
    "document",
    [
        {},
        {"description": "Anything."},
        {"properties": {"requird": STRING}, "default": {"tpye": "string"}},
        STRING | {"_format": "date", "x-maxlength": 3, "markdownDescription": "Text."},
        {"anyOf": [STRING, {"type": "array", "items": {"$ref": "#"}}]},
    ],
)
def test_what_is_no_slip(document):
    assert Schema(document).warnings == ()


@pytest.mark.parametrize("key", ["paramters", "inputSchema", "properties"])
def test_a_slip_in_a_tool(echo, key):
    flat = {"name": "weather", key: CITY}
    with pytest.raises(OamError, match=f'{key}: .*"parameters"'):
        Agent(tools=[flat], model=ScriptedModel([]))
    for path, body, meant in [
        ("chat/completions", {"messages": HELLO, "tools": [{"function": flat}]}, "parameters"),
        ("responses", {"input": "Hi", "tools": [flat | {"type": "function"}]}, "parameters"),
        ("messages", {"messages": HELLO, "max_tokens": 9, "tools": [flat]}, "input_schema"),
    ]:
        response = echo.http.post(f"/v1/{path}", json=body | {"model": "system"})
        assert response.status_code == 400
        assert f'"{meant}"' in response.json()["error"]["message"]


def test_the_command_line_and_the_bridge_name_slips_too(oam, game):
    for keys, fix in [
        ({"paramters": CITY}, '"parameters"'),
        ({"parameters": CITY | {"requird": ["city"]}}, '"required"'),
    ]:
        definition = {"name": "weather"} | keys
        assert fix in oam("tools", "validate", stdin=json.dumps(definition)).stderr
        assert fix in game.ask("session/create", tools=[definition])["error"]["message"]


def test_a_flag_that_takes_one_value_refuses_two(oam, apfel):
    for run in (
        oam("respond", "--model", "a", "--model=b", "Hi", script=[]),
        oam("models", "path", "--model", "a", "--model", "b"),
        apfel("--model", "a", "--model", "b", "Hi", script=[]),
    ):
        assert (run.exit_code, "--model takes one value" in run.stderr) == (2, True)
    assert oam("respond", "-i", "a", "-i", "a", "--", "-i", "b", script=[]).exit_code == 0


def test_a_context_size_that_is_capped_is_told(smol_path, caplog):
    open_model(smol_path, context_size=100_000).close()
    assert "the context size is 8192 tokens, not 100000" in caplog.text


def test_a_request_bodys_tools_and_options_count(oam):
    def total(*flags):
        return oam("respond", "--json", "--count-tokens", *flags, script=[]).json["total"]

    oam.write("body.json", {"messages": HELLO, "tools": [tool("ask")], "tool_choice": "required"})
    assert total("--messages", "body.json") == total("--tool-json", json.dumps(tool("ask")), "Hi")
    run = oam("respond", "--events", "--messages", "body.json", script=[calls("ask")])
    assert (run.exit_code, run.events[0]["step"]["toolCallingMode"]) == (10, "required")


def test_the_scripted_model_has_the_window_that_it_advertises():
    agent = Agent(model=ScriptedModel([{"text": "A"}, {"text": "B"}], context_size=100))
    with pytest.raises(OamError, match="takes 100 tokens"):
        agent.respond_sync("word" * 100)
    assert agent.respond_sync("word" * 60).text == "A"
    assert agent.respond_sync("word" * 60).steps[0].trimmed_entries == 2
