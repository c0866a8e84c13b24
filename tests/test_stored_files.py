"""Files of the released formats keep opening. Version 0.1.0 wrote those in `stored/`."""

import json
from pathlib import Path

import pytest
from support.bridge import scripted
from support.command import calls

from oam import Agent, ScriptedModel

STORED = Path(__file__).parent / "stored"
REPORT = {"template": "{toolOutputs}"}


def stored(name):
    return json.loads((STORED / f"{name}.json").read_text())


def entries(document):
    return document["transcript"]["transcript"]["entries"]


@pytest.fixture
def owner(oam):
    """The user who saved them, with the state folder as it was then."""
    state = stored("state-1")
    oam.write("state/key", bytes.fromhex(state["key"]))
    for name, content in state["commands"].items():
        oam.write(f"state/commands/{name}", content)
    return oam


def test_a_transcript_goes_on_whole_with_its_command(owner):
    flags = "--resume", STORED / "transcript-1.json", "--save-transcript", "t.json"
    run = owner("respond", *flags, "And C1?", script=[calls("stock", sku="C1"), REPORT])
    assert (run.stdout, run.stderr) == ("4\n", "")
    before, after = stored("transcript-1"), owner.read("t.json")
    assert entries(after)[:-4] == entries(before)
    assert after["oam"]["tools"] == before["oam"]["tools"]


def test_a_paused_turn_goes_on_with_its_results_schema_and_budget(owner):
    flags = "--json", "--resume", STORED / "paused-1.json", "--tool-output", "call_1=10"
    result = owner("respond", *flags, script=[{"json": 10}]).json
    assert result["structured"] == 10
    assert [record["output"] for record in result["toolCalls"]] == ["4", "10"]
    assert result["steps"][0]["toolCallingMode"] == "disallowed"


@pytest.mark.parametrize("name", ["transcript-1", "paused-1"])
def test_the_library_writes_back_all_that_it_read(tmp_path, name):
    Agent(history=STORED / f"{name}.json", model=ScriptedModel([])).save(tmp_path / "t.json")
    assert json.loads((tmp_path / "t.json").read_text()) == stored(name)


def test_the_bridge_takes_a_transcript_and_an_npc_save(game):
    created = game("session/create", history=stored("transcript-1"))
    assert "requird" in "".join(created["warnings"])  # a slip that is refused in new input
    before = stored("npc-1")
    game("npc/restore", state=before, model=scripted())
    after = game("npc/state", npc="smith")["state"]
    assert entries(after)[1:] == entries(before)[1:]
    for part in ("persona", "memory", "options"):
        assert after[part].items() >= before[part].items()
    assert after["tools"] == before["tools"]
