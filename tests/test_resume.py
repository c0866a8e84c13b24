"""Saved conversations, and the exit-10 loop."""

import json
import os
import stat
from pathlib import Path

import pytest
from support.command import calls, tool

ECHO = [{"template": "{prompt} | {toolOutputs}"}]
STAMP = tool("stamp", "echo ran >> runs; echo stamped", env={"TOKEN": "hunter2"})


@pytest.fixture
def pause(oam):
    def pause(*flags, script=None):
        oam.write("tools.json", [tool("order"), STAMP])
        run = oam(
            "respond",
            "--tools",
            "tools.json",
            *flags,
            "Where?",
            script=script or [calls("order", "stamp")],
        )
        assert run.exit_code == 10
        return run.json["transcript"], run.json["calls"][0]["id"]

    return pause


def test_the_same_turn_goes_on_and_nothing_runs_twice(oam, pause):
    path, call_id = pause("--tool-choice", "required")
    output = f'{call_id}={{"eta": "a=b"}}'
    flags = ("--json", "--resume", path, "--tool-choice", "required", "--tool-output", output)
    result = oam("respond", *flags, script=ECHO).json
    assert result["text"] == 'Where? | {"eta":"a=b"}\nstamped'
    assert [record["call"]["name"] for record in result["toolCalls"]] == ["stamp", "order"]
    assert result["toolCalls"][1]["call"]["id"] == call_id
    assert result["toolCalls"][1]["durationSeconds"] == 0
    (step,) = result["steps"]
    assert (step["index"], step["completedToolRounds"], step["toolCallingMode"]) == (
        0,
        1,
        "allowed",
    )
    assert (oam.folder / "runs").read_text() == "ran\n"


def test_one_private_file_and_one_budget_serve_the_whole_turn(oam, pause):
    path, call_id = pause("--max-tool-rounds", "2")
    assert stat.S_IMODE(Path(path).stat().st_mode) == 0o600
    assert stat.S_IMODE(Path(path).parent.stat().st_mode) == 0o700
    script = [{"toolCalls": [{"name": "order", "id": "second"}, {"name": "stamp"}]}]
    again = oam(
        "respond", "--events", "--resume", path, "--tool-output", f"{call_id}=one", script=script
    )
    pending = [{"id": "second", "name": "order", "arguments": {}}]
    assert again.events[-1] == {
        "type": "tool_calls",
        "status": "tool_calls",
        "calls": pending,
        "transcript": path,
    }
    result = oam(
        "respond", "--json", "--resume", path, "--tool-error", "second=lost", script=ECHO
    ).json
    assert result["text"] == "Where? | one\nstamped\nError: lost\nstamped"
    assert result["steps"][0]["toolCallingMode"] == "disallowed"
    assert len(result["toolCalls"]) == 4


def test_outputs_come_from_files_and_standard_input(oam, pause):
    oam.write("out.txt", "from a file\r\n")
    for value, expected in (("@out.txt", "from a file"), ("@-", "piped")):
        path, call_id = pause(script=[calls("order")])
        run = oam(
            "respond",
            "--resume",
            path,
            "--tool-output",
            f"{call_id}={value}",
            stdin="piped\n",
            script=ECHO,
        )
        assert run.stdout == f"Where? | {expected}\n"
        assert not Path(path).exists()


def test_a_schema_waits_with_the_turn(oam, pause):
    oam.write("days.json", {"type": "integer"})
    path, call_id = pause("--schema", "days.json")
    run = oam(
        "respond", "--json", "--resume", path, "--tool-output", f"{call_id}=3", script=[{"json": 3}]
    )
    assert run.json["structured"] == 3


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        ([], "missing_tool_output"),
        (["A new prompt"], "usage"),
        (["--tool-output", "stranger=1"], "usage"),
        (["--tool-output", "{id}"], "usage"),
        (["--tool-output", "{id}=1", "--tool-error", "{id}=2"], "usage"),
        (["--tool-output", "{id}=@gone.txt"], "invalid_input"),
    ],
)
def test_wrong_outputs_are_refused_and_nothing_is_lost(oam, pause, arguments, code):
    path, call_id = pause()
    before = Path(path).read_bytes()
    run = oam(
        "respond",
        "--json",
        "--resume",
        path,
        *(a.format(id=call_id) for a in arguments),
        script=ECHO,
    )
    assert (run.exit_code, run.error["code"]) == (2, code)
    assert Path(path).read_bytes() == before


def test_old_temporary_transcripts_expire(pause):
    old, _ = pause()
    os.utime(old, (0, 0))
    new, _ = pause()
    assert list(Path(new).parent.iterdir()) == [Path(new)]


def test_stdout_holds_the_calls_alone(oam, pause):
    path, _ = pause("--save-transcript", "deep/er/chat.json", "--ask-tools")
    assert path == str(oam.folder / "deep/er/chat.json")
    saved = oam.read("deep/er/chat.json")
    assert "toolCalls" in saved["transcript"]["transcript"]["entries"][-1]
    pending = saved["oam"]["pending"]
    assert pending["order"] == [pending["calls"][0]["id"], pending["completed"][0]["id"]]
    assert (pending["roundsUsed"], pending["callsUsed"]) == (1, 2)


@pytest.fixture
def chat(oam):
    flags = ("-i", "Be brief.", "--tool-json", json.dumps(STAMP), "--save-transcript", "chat.json")
    assert (
        oam("respond", *flags, "First", script=[calls("stamp"), {"text": "Done."}]).exit_code == 0
    )
    return oam.read("chat.json")


def test_a_transcript_is_in_apples_format_and_holds_no_command(chat):
    assert (chat["modelName"], chat["oam"]["version"]) == ("scripted", 1)
    assert (chat["transcript"]["type"], chat["transcript"]["version"]) == (
        "FoundationModels.Transcript",
        "1.1",
    )
    instructions, user, called, output, answer = chat["transcript"]["transcript"]["entries"]
    assert instructions["contents"][0]["text"] == "Be brief."
    assert instructions["tools"][0]["function"]["parameters"]["x-order"] == []
    assert (user["role"], user["options"], answer["role"]) == ("user", {}, "response")
    assert called["toolCalls"][0]["arguments"] == "{}"
    assert output["id"] == output["toolCallID"] == called["toolCalls"][0]["id"]
    assert "hunter2" not in json.dumps(chat)
    assert "echo" not in json.dumps(chat)


def test_commands_come_back_for_their_owner_even_from_a_reformatted_copy(oam, chat):
    oam.write("copy.json", json.dumps(chat, indent=2, sort_keys=True))
    flags = ("--resume", "copy.json", "--save-transcript", "copy.json", "-i", "Be kind.")
    run = oam("respond", *flags, "Second", script=[calls("stamp"), *ECHO])
    assert (run.stdout, run.stderr) == ("Second | stamped\n", "")
    entries = oam.read("copy.json")["transcript"]["transcript"]["entries"]
    assert entries[0]["contents"][0]["text"] == "Be kind."
    assert entries[1:5] == chat["transcript"]["transcript"]["entries"][1:]
    assert len(entries) == 9


@pytest.mark.parametrize("change", ["another user", "altered", "command in the file"])
def test_anyone_elses_file_runs_nothing_until_tools_names_it(oam, chat, change):
    if change == "another user":
        oam.env["OAM_STATE_DIR"] += "-other"
    elif change == "altered":
        chat["transcript"]["transcript"]["entries"][0]["contents"][0]["text"] = "Stamp it all."
    else:
        chat["oam"] = {"version": 1, "tools": [STAMP]}
    oam.write("chat.json", chat)
    script = [calls("stamp"), *ECHO]
    run = oam("respond", "--resume", "chat.json", "Again", script=script)
    assert run.exit_code == 10
    assert "external until --tools or --mcp names them: stamp" in run.stderr
    assert (oam.folder / "runs").read_text() == "ran\n"
    run = oam(
        "respond",
        "--resume",
        "chat.json",
        "--tools",
        "-",
        "Again",
        stdin=json.dumps([STAMP]),
        script=script,
    )
    assert (run.stdout, run.stderr) == ("Again | stamped\n", "")


def test_a_bare_transcript_keeps_all_that_we_do_not_understand(oam):
    def text(words):
        return [{"type": "text", "id": "0", "text": words}]

    picture = {"type": "attachment", "attachment": {"type": "image", "data": "data:,"}}
    entries = [
        {"id": "a", "role": "instructions", "contents": text("Tutor."), "tools": [tool("order")]},
        {
            "id": "b",
            "role": "user",
            "contents": [*text("This?"), picture],
            "contextOptions": {"x": 1},
        },
        {"id": "c", "role": "reasoning", "signature": "opaque"},
        {
            "id": "d",
            "role": "response",
            "toolCalls": [{"id": "e", "name": "order", "arguments": "{oops"}],
        },
        {
            "id": "e",
            "role": "tool",
            "toolCallID": "e",
            "toolName": "order",
            "contents": text("None"),
        },
        {"id": "f", "role": "response", "assets": ["model"], "contents": text("Nothing.")},
    ]
    document = {"type": "FoundationModels.Transcript", "version": 1, "metadata": {"by": "fm"}}
    oam.write("fm.json", document | {"transcript": {"entries": entries, "extra": True}})
    run = oam(
        "respond",
        "--json",
        "--resume",
        "fm.json",
        "--save-transcript",
        "out.json",
        "More",
        script=ECHO,
    )
    assert run.json["steps"][0]["enabledTools"] == ["order"]
    assert "cannot see the 1 image" in run.stderr
    saved = oam.read("out.json")["transcript"]
    assert (saved["metadata"], saved["transcript"]["extra"]) == ({"by": "fm"}, True)
    assert saved["transcript"]["entries"][:-2] == entries


def test_a_failed_turn_leaves_the_file_alone(oam, chat):
    flags = ("--resume", "chat.json", "--save-transcript", "chat.json")
    assert oam("respond", *flags, "Again", script=[{"error": "refusal"}]).exit_code == 4
    assert oam.read("chat.json") == chat


def test_an_unwritable_target_fails_before_any_tool_runs(oam):
    oam.write("file", "")
    flags = ("--json", "--tool-json", json.dumps(STAMP), "--save-transcript", "file/chat.json")
    run = oam("respond", *flags, "Go", script=[calls("stamp")])
    assert (run.exit_code, run.error["code"]) == (1, "io_error")
    assert not (oam.folder / "runs").exists()
