"""Signals, closed pipes and a real terminal."""

import json
import signal

import pytest
from support.command import calls, finish, is_gone, on_a_terminal, tool, wait_until

SLOW = json.dumps(tool("slow", "sleep 600 & echo $! > pid.part; mv pid.part pid; wait"))


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_no_child_and_no_damaged_transcript(oam, number):
    oam("respond", "--save-transcript", "chat.json", "Hi", script=[{"text": "Hello."}])
    before = oam.read("chat.json")
    flags = ("--json", "--no-stdin", "--tool-json", SLOW, "--resume", "chat.json")
    with oam.start(
        "respond", *flags, "--save-transcript", "chat.json", "Go", script=[calls("slow")]
    ) as process:
        wait_until((oam.folder / "pid").exists)
        process.send_signal(number)
        run = finish(process)
    assert (run.exit_code, run.error["code"]) == (128 + number, "cancelled")
    wait_until(lambda: is_gone(oam.read("pid")))
    assert oam.read("chat.json") == before


def test_a_closed_pipe_ends_the_turn_and_its_tools_quietly(oam):
    gate = json.dumps(tool("gate", "until [ -e closed ]; do sleep 0.01; done"))
    flags = ("--events", "--no-stdin", "--tool-json", SLOW, "--tool-json", gate)
    with oam.start("respond", *flags, "Go", script=[calls("slow", "gate")]) as process:
        wait_until((oam.folder / "pid").exists)
        process.stdout.close()
        oam.write("closed", "")
        assert (process.wait(60), process.stderr.read()) == (141, b"")
    wait_until(lambda: is_gone(oam.read("pid")))


def test_ask_tools_takes_text_files_and_errors(oam):
    oam.write("note.txt", "from a file\n")
    flags = ("--ask-tools", "--tool-json", json.dumps(tool("ask")))
    script = [calls("ask", "ask"), calls("ask"), {"template": "{toolOutputs}"}]
    typed = b"typed\n@missing.txt\n@note.txt\n!broken\n"
    exit_code, screen = on_a_terminal(oam, typed, "respond", *flags, "Go", script=script)
    assert exit_code == 0
    assert "missing.txt: cannot be read" in screen
    assert screen.endswith("typed\r\nfrom a file\r\nError: broken\r\n")


def test_ask_tools_pauses_when_the_typing_ends(oam):
    flags = ("--ask-tools", "--tool-json", json.dumps(tool("ask")))
    exit_code, screen = on_a_terminal(oam, b"\x04", "respond", *flags, "Go", script=[calls("ask")])
    assert exit_code == 10
    assert '"status":"tool_calls"' in screen


def test_text_cannot_steer_the_terminal(oam):
    flags = ("--tool-json", json.dumps(tool("paint", r"printf '\033[2Jgone'")))
    script = [calls("paint"), {"template": "{toolOutput}"}]
    _, screen = on_a_terminal(oam, b"", "respond", *flags, "Go", script=script)
    assert "\x1b" not in screen
    assert screen.count("\\u001b[2Jgone") == 2
