"""A save destroys nothing, and a failed one loses nothing."""

import fcntl
import json
import os

import pytest
from support.command import calls, finish, tool, wait_until

from oam import Agent, OamError, ScriptedModel

ECHO = {"fallback": {"template": "<{prompt}>"}}
SAVE = "--save-transcript", "t.json"
STAMP = "--tool-json", json.dumps(tool("stamp", "touch ran"))


def said(oam, name="t.json"):
    entries = oam.read(name)["transcript"]["transcript"]["entries"]
    return [entry["contents"][0]["text"] for entry in entries if entry["role"] == "user"]


@pytest.mark.parametrize(
    ("flags", "content", "cause"),
    [
        (["-f", "link"], "", "it is the input of --file"),
        (["--tools", "t.json"], "[]", "it is the input of --tools"),
        ([], '{"transcript": "of a talk"}', "it exists, and is no transcript"),
    ],
)
def test_a_file_of_another_kind_is_refused_before_the_turn(oam, flags, content, cause):
    (oam.folder / "link").symlink_to(oam.write("t.json", content))
    run = oam("respond", *STAMP, *flags, *SAVE, "Go", script=[calls("stamp")])
    assert (run.exit_code, cause in run.stderr) == (1, True)
    assert (oam.folder / "t.json").read_text() == content
    assert not (oam.folder / "ran").exists()


def test_a_log_behind_stdout_is_left_alone(oam):
    with (oam.folder / "log").open("ab") as log:
        run = oam("respond", "--save-transcript", "/dev/stdout", "Hi", script=ECHO, stdout=log)
        assert os.path.samestat(os.fstat(log.fileno()), (oam.folder / "log").stat())
    assert (run.exit_code, "output goes there" in run.stderr) == (1, True)


def test_the_library_and_slash_save_refuse_the_same(oam):
    agent = Agent(model=ScriptedModel([]))
    agent.save(kept := oam.folder / "kept.json")
    kept.chmod(0o444)
    (oam.folder / "loop").symlink_to("loop")
    oam.write("notes.txt", "mine")
    causes = {"kept.json": "read-only", "loop": "symbolic links", "notes.txt": "no transcript"}
    run = oam("chat", stdin="".join(f"/save {name}\n" for name in causes), script=ECHO)
    for name, cause in causes.items():
        assert cause in run.stderr
        with pytest.raises(OamError, match=cause):
            agent.save(oam.folder / name)


def test_another_conversation_is_never_wiped(oam):
    oam("respond", *SAVE, "One", script=ECHO)
    run = oam("chat", *SAVE, stdin="Two\n", script=ECHO)
    assert (run.exit_code, "--resume t.json" in run.stderr, said(oam)) == (2, True, ["One"])
    assert "t.1.json" in oam("respond", *SAVE, "Two", script=ECHO).stderr
    oam("chat", "--resume", "t.json", *SAVE, stdin="Three\n/reset\nFour\nFive\n", script=ECHO)
    assert {path.name: said(oam, path.name) for path in oam.folder.glob("t.*")} == {
        "t.1.json": ["One"],
        "t.2.json": ["Two", "Three"],
        "t.json": ["Four", "Five"],
    }


def test_of_two_runs_on_one_file_the_second_is_turned_away(oam):
    oam("respond", *SAVE, "One", script=ECHO)
    both = "--resume", "t.json", *SAVE
    with oam.start("chat", *both, script=ECHO) as first:
        first.stdin.write(b"Two\n")
        first.stdin.flush()
        wait_until(lambda: len(said(oam)) == 2)
        second = oam("respond", *both, "Lost?", script=ECHO)
        finish(first)
    assert (second.exit_code, "in use by another run" in second.stderr) == (6, True)
    assert said(oam) == ["One", "Two"]


def test_a_save_that_fails_after_the_tools_keeps_the_answer_and_the_turn(oam):
    spoil = "--tool-json", json.dumps([tool("spoil", "mkdir t.json"), tool("ask")])
    run = oam("respond", *spoil, *SAVE, "One", script=[calls("spoil"), {"text": "Done."}])
    assert (run.exit_code, run.stdout) == (1, "Done.\n")
    rescued = run.stderr.partition("the conversation is in ")[2].strip()
    (oam.folder / "t.json").rmdir()
    paused = oam("respond", "--resume", rescued, *SAVE, "Two", script=[calls("spoil", "ask")])
    assert (paused.exit_code, said(oam, paused.json["transcript"])) == (10, ["One", "Two"])


def test_a_killed_writers_draft_goes_at_the_next_save_and_a_live_ones_stays(oam):
    dead, live = (oam.write(f".oam-{digit * 12}.part", "half") for digit in "01")
    with live.open() as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        Agent(model=ScriptedModel([])).save(oam.folder / "t.json")
    assert (dead.exists(), live.exists()) == (False, True)
