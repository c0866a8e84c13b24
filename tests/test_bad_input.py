"""Every file that `oam` reads: bad ones are named with their place, and ordinary ones just work."""

import json

import pytest
from support.command import calls, tool

OK = [{"text": "Fine."}]


def entries(*listed):
    return {"type": "FoundationModels.Transcript", "version": 1, "transcript": {"entries": listed}}


@pytest.mark.parametrize(
    ("content", "place"),
    [
        ('[{"name": "a",}]', "line 1 column 1"),
        ("", "not valid JSON: it is empty"),
        ("// Mine\n[]", "at '// Mine'"),
        ('[{"name": "a", "name": "b"}]', '"name" stands twice'),
        pytest.param("[" * 5000 + "]" * 5000, "nested more than", id="deep"),
        ({"functions": []}, '"tools" array'),
        ({"tools": [7]}, "$.tools[0]"),
        ([{"description": "nameless"}], "$[0]: Object missing required field `name`"),
        ([tool("two words")], "$[0].function.name"),
        ([tool("respond_directly")], "reserved"),
        ([tool("a"), tool("a")], "$[1].function.name: duplicate"),
        ([{"type": "web_search", "name": "a"}], "$[0].type"),
        ([{"name": "a", "input_schema": {}}], "$[0].input_schema"),
        ([{"name": "a", "parameters": {"type": "string"}}], "$[0].parameters.type"),
        (
            [tool("a", properties={"n": {"type": "int"}})],
            "$[0].function.parameters.properties.n.type",
        ),
        ([tool("a", " ")], '$[0]["x-oam"].command: the command is empty'),
        ([tool("a", ["no-such-program-here"])], "not found in PATH"),
        ([tool("a", ["./missing.sh"])], "missing.sh was not found"),
        ([tool("a", ["./bad.json"])], "not executable"),
        ([tool("a", "true", cwd="nowhere")], '$[0]["x-oam"].cwd'),
        ([tool("a", "true", timeout=0)], '$[0]["x-oam"].timeout'),
        ([tool("a", "true", maxOutputChars=-1)], ".maxOutputChars"),
        ([tool("a", "true", env={"DEBUG": True})], ".env.DEBUG"),
    ],
)
def test_a_bad_tools_file(oam, content, place):
    oam.write("bad.json", content)
    run = oam("respond", "--json", "--tools", "bad.json", "Hi", script=OK)
    assert (run.exit_code, run.error["code"]) == (2, "invalid_input")
    assert run.error["message"].startswith("bad.json: ")
    assert place in run.error["message"]


@pytest.mark.parametrize(
    ("content", "place"),
    [
        ([], "$: a schema must be a JSON object"),
        ({"properties": {"a": {"type": "text"}}}, '$.properties.a.type: "text" is not'),
        ({"properties": {"a": {"$ref": "#/$defs/Gone"}}}, "$.properties.a.$ref"),
        ({"items": {"$ref": "other.json"}}, "$.items.$ref: 'other.json' is in another document"),
        ({"properties": {"a": {"pattern": "("}}}, "$.properties.a.pattern"),
        ({"type": "integer", "minimum": 5, "maximum": 1}, "minimum is above its maximum"),
        ({"required": ["cty"], "properties": {"city": {}}, "additionalProperties": False}, "'cty'"),
        ({"$schema": "http://json-schema.org/draft-04/schema#", "prefixItems": 5}, "malformed"),
        ({"name": "Wrapped", "schema": {"type": "object"}}, "$.schema"),
    ],
)
def test_a_bad_schema(oam, content, place):
    oam.write("bad.json", content)
    run = oam("respond", "--json", "--schema", "bad.json", "Hi", script=OK)
    assert (run.exit_code, run.error["code"]) == (2, "invalid_schema")
    assert run.error["message"].startswith("bad.json: ")
    assert place in run.error["message"]


@pytest.mark.parametrize(
    ("content", "place"),
    [
        ([], "$: Expected `object`"),
        ({"messages": []}, "`transcript`"),
        (entries({"id": "1"}), "$.transcript.entries[0]"),
        (entries({"role": "user", "contents": "Hi"}), "$.transcript.entries[0].contents"),
        (entries({"role": "user", "content": "Hi"}), "no `contents`"),
        (entries() | {"version": 2}, "$.version"),
        ({"transcript": entries(), "oam": {"version": 9}}, "$.oam.version"),
        ({"transcript": entries(), "oam": {"tools": [{}]}}, "$.oam.tools[0]"),
        ({"transcript": entries(), "oam": {"pending": {"calls": []}}}, "$.oam.pending"),
    ],
)
def test_a_bad_transcript(oam, content, place):
    oam.write("bad.json", content)
    run = oam("respond", "--json", "--resume", "bad.json", "Hi", script=OK)
    assert (run.exit_code, run.error["code"]) == (2, "invalid_input")
    assert run.error["message"].startswith("bad.json: ")
    assert place in run.error["message"]


@pytest.mark.parametrize(
    ("script", "place"),
    [
        ("[", "not valid JSON"),
        ({"text": "alone"}, "put it in an array"),
        ({"step": []}, "steps"),
        ([{"say": "Hi"}], "$[0]: a step needs"),
        ([{"toolCalls": []}], "$[0].toolCalls"),
        (
            {"steps": [{"toolCalls": [{"name": "a", "arguments": []}]}]},
            "$.steps[0].toolCalls[0].arguments",
        ),
        ([{"error": "oops"}], "$[0].error"),
        ({"fallback": {"text": "", "delayMs": -1}}, "$.fallback.delayMs"),
    ],
)
def test_a_bad_script(oam, script, place):
    run = oam("respond", "--json", "Hi", script=script)
    assert (run.exit_code, run.error["code"]) == (2, "invalid_input")
    assert "script.json: " in run.error["message"]
    assert place in run.error["message"]


@pytest.mark.parametrize("flag", ["--tools", "--schema", "--resume", "--image"])
def test_a_missing_file(oam, flag):
    run = oam("respond", "--json", flag, "not here.json", "Hi", script=OK)
    assert (run.exit_code, run.error["code"]) == (2, "invalid_input")
    assert run.error["message"].startswith("not here.json: ")


@pytest.mark.parametrize(
    ("piped", "cause"), [("café".encode("latin-1"), "byte 3"), (b"ELF\1\0\0", "binary")]
)
def test_piped_input_that_is_not_text(oam, piped, cause):
    run = oam("respond", "Sum up:", stdin=piped, script=OK)
    assert run.exit_code == 2
    assert "standard input" in run.stderr
    assert cause in run.stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_files_saved_on_windows_read_the_same(oam, encoding):
    def saved(value):
        return (
            json.dumps(value, indent=2, ensure_ascii=False).replace("\n", "\r\n").encode(encoding)
        )

    oam.write("my tools/tools.json", saved([tool("greet", "echo Grüße")]))
    script = saved([calls("greet"), {"template": "{toolOutput} 東京"}])
    run = oam("respond", "--tools", "my tools/tools.json", "Hi", script=script, env={"LC_ALL": "C"})
    assert run.stdout == "Grüße 東京\n"
