"""`oam respond`: prompts, output forms and exit codes, on the scripted model."""

import json
import subprocess
import sys

import pytest
from support.command import calls, finish, tool

ECHO = [{"template": "{prompt}"}]
PERSON = {
    "type": "object",
    "properties": {"age": {"type": "integer"}, "name": {"type": "string"}},
    "required": ["name", "age"],
    "x-order": ["name", "age"],
}


@pytest.mark.parametrize("flag", ["--stream", "--no-stream"])
def test_text_is_the_answer_and_a_newline(oam, flag):
    run = oam("respond", flag, "Say", "it", script=ECHO)
    assert (run.exit_code, run.stdout, run.stderr) == (0, "Say it\n", "")


@pytest.mark.parametrize(
    "piped",
    [
        "één\ntwee\n".encode(),
        "één\r\ntwee\r\n".encode("utf-8-sig"),
        "één\r\ntwee".encode("utf-16"),
    ],
)
def test_piped_input_follows_the_arguments_however_it_was_saved(oam, piped):
    run = oam("respond", "Sum up:", stdin=piped, script=ECHO, env={"LC_ALL": "C"})
    assert run.stdout == "Sum up:\n\néén\ntwee\n"


def test_piped_input_stands_alone_or_is_skipped(oam):
    assert oam("respond", stdin="only this", script=ECHO).stdout == "only this\n"
    assert oam("respond", "--no-stdin", "typed", stdin="piped", script=ECHO).stdout == "typed\n"


def test_a_silent_pipe_is_waited_for_aloud(oam):
    with oam.start("respond", "Sum up:", script=ECHO) as process:
        assert b"--no-stdin" in process.stderr.readline()
        assert finish(process, "late").stdout == "Sum up:\n\nlate\n"


def test_json_holds_the_whole_turn(oam):
    oam.write("tools.json", [tool("lamp", "echo '{\"lit\": true}'"), tool("door")])
    script = [calls("lamp"), {"template": "Lamp: {toolOutput}"}]
    result = oam(
        "respond", "--json", "--tools", "tools.json", "--tool-choice", "lamp", "Go", script=script
    ).json
    assert result.keys() == {"status", "text", "toolCalls", "usage", "steps"}
    assert (result["status"], result["text"]) == ("completed", 'Lamp: {"lit":true}')
    (record,) = result["toolCalls"]
    assert record.keys() == {"call", "output", "isError", "durationSeconds"}
    assert (record["output"], record["isError"]) == ({"lit": True}, False)
    assert len(record["call"]["id"]) == len("call_") + 24
    usage = result["usage"]
    assert usage["totalTokens"] == usage["inputTokens"] + usage["outputTokens"] > 0
    assert result["steps"] == [
        {
            "index": 0,
            "completedToolRounds": 0,
            "toolCallingMode": "required",
            "enabledTools": ["lamp"],
            "trimmedEntries": 0,
        },
        {
            "index": 1,
            "completedToolRounds": 1,
            "toolCallingMode": "allowed",
            "enabledTools": ["lamp", "door"],
            "trimmedEntries": 0,
        },
    ]


def test_events_come_in_order_and_end_with_the_response(oam):
    lamp = json.dumps(tool("lamp", "echo lit"))
    script = [calls("lamp"), {"text": "It is lit.", "chunks": 2}]
    events = oam("respond", "--events", "--tool-json", lamp, "Go", script=script).events
    kinds = "modelStep toolCallStarted toolCallCompleted modelStep text text completed"
    assert [event["type"] for event in events] == kinds.split()
    assert events[1]["execution"] == "local"
    assert events[1]["call"] == events[2]["record"]["call"]
    assert events[5] == {"type": "text", "delta": " lit.", "text": "It is lit.", "isReset": False}
    assert events[6]["response"]["text"] == "It is lit."


def test_a_structured_answer_follows_the_schema_order(oam):
    oam.write("person.json", PERSON)
    script = [{"json": {"age": 36, "name": "Ada"}}]
    arguments = ("respond", "--schema", "person.json", "Who?")
    assert oam(*arguments, script=script).stdout == '{\n  "name": "Ada",\n  "age": 36\n}\n'
    *progress, last = oam(*arguments, "--events", script=script).events
    assert last["response"]["text"] == '{"name":"Ada","age":36}'
    assert last["response"]["structured"] == {"name": "Ada", "age": 36}
    assert progress[-1] == {"type": "partial", "value": {"age": 36, "name": "Ada"}}


def test_an_invalid_answer_is_never_a_success(oam):
    oam.write("person.json", PERSON)
    script = {"fallback": {"json": {"name": "Ada", "age": "old"}}}
    run = oam("respond", "--json", "--schema", "person.json", "Who?", script=script)
    assert (run.exit_code, run.stdout, run.error["code"]) == (1, "", "generation_failed")
    assert "$.age" in run.error["message"]


@pytest.mark.parametrize(
    ("code", "exit_code"),
    [
        ("generation_failed", 1),
        ("unsupported_language", 2),
        ("model_unavailable", 3),
        ("guardrail_violation", 4),
        ("refusal", 4),
        ("context_size_exceeded", 5),
        ("rate_limited", 6),
        ("cancelled", 130),
    ],
)
def test_each_model_error_has_its_exit_code(oam, code, exit_code):
    run = oam("respond", "--events", "Hi", script={"fallback": {"error": code, "message": "No."}})
    assert (run.exit_code, run.error) == (exit_code, {"code": code, "message": "No."})
    assert run.events[-1] == {"type": "error", "error": run.error}


def test_errors_are_plain_without_json(oam):
    run = oam("respond", "Hi", script=[{"error": "refusal", "message": "No."}])
    assert (run.stdout, run.stderr) == ("", "Error: No.\n")


@pytest.mark.parametrize(
    ("arguments", "mention"),
    [
        ([], "no prompt"),
        (["--events", "Hi"], "--events"),
        (["--frob", "Hi"], "--frob"),
        (["--temperature", "3", "Hi"], "--temperature"),
        (["--temperature", "nan", "Hi"], "temperature"),
        (["--max-tokens", "0", "Hi"], "--max-tokens"),
        (["--tool-choice", "required", "Hi"], "at least one tool"),
        (["--tool-choice", "lamp", "Hi"], "'lamp'"),
        (["--tool-output", "a=b"], "--resume"),
        (["--tools", "-", "--schema", "-", "Hi"], "standard input"),
    ],
)
def test_bad_flags_are_usage_errors(oam, arguments, mention):
    run = oam("respond", "--json", *arguments, script=ECHO)
    assert (run.exit_code, run.stdout, run.error["code"]) == (2, "", "usage")
    assert mention in run.error["message"]


def test_a_damaged_image_is_refused_before_any_model_is_fetched(oam):
    oam.write("photo.png", b"\x89PNG")
    run = oam("respond", "--image", "photo.png", "--model", "no such model", "What is it?")
    assert run.exit_code == 2
    assert "photo.png: it is not an image" in run.stderr


def test_verbose_shows_steps_calls_and_usage_on_stderr(oam):
    lamp = json.dumps(tool("lamp", "echo lit"))
    run = oam("respond", "-v", "--tool-json", lamp, "Go", script=[calls("lamp"), {"text": "Lit."}])
    assert run.stdout == "Lit.\n"
    assert all(part in run.stderr for part in ("Step 1", "→ lamp {}", "← lamp lit", "Tokens:"))


def test_available_names_the_scripted_model(oam):
    run = oam("available", "--compact", script=[])
    assert run.stdout.count("\n") == 1
    assert run.json == {
        "available": True,
        "model": "scripted",
        "contextSize": 8192,
        "variant": "scripted (OAM_SCRIPT)",
        "supportedLanguages": [],
    }


def test_an_empty_script_variable_is_unset(oam):
    run = oam("available", "--model", "apple", env={"OAM_SCRIPT": ""})
    assert (run.exit_code, run.json["available"]) == (3, False)


@pytest.mark.parametrize("arguments", [["--help"], ["respond", "Hi"]])
def test_help_and_a_scripted_turn_load_nothing_heavy(oam, arguments):
    command = [sys.executable, "-X", "importtime", "-m", "oam", *arguments]
    run = subprocess.run(
        command, env=oam.environment(ECHO), input=b"", capture_output=True, check=True
    )
    loaded = {line.rpartition("|")[2].strip() for line in run.stderr.decode().splitlines()}
    assert "click" in loaded
    assert loaded.isdisjoint(
        ["llama_cpp", "numpy", "llguidance", "pydantic", "jinja2", "huggingface_hub"]
    )


def test_a_schema_may_stand_in_the_command_line(oam):
    schema = '{"properties": {"n": {"type": "integer", "description": "%s"}}}' % ("long " * 99)
    run = oam(
        "respond", "--schema", schema, "--save-transcript=t.json", "Hi", script=[{"json": {"n": 1}}]
    )
    assert run.json == {"n": 1}
    assert "--schema: not valid JSON" in oam("respond", "--schema", "{n: 1}", "Hi").stderr
