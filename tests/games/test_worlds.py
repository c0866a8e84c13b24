"""`WorldState`, over the bridge and through the tools that characters use."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.bridge import error_of
from support.command import calls

from oam import ScriptedModel
from oam.game import NPC, NPCOptions, Persona, WorldError, WorldState

STATE = {"crew": [{"name": "Ada"}], "player": {"gold": 5, "wet": False}, "vault": {"code": 7}}


@pytest.mark.parametrize("path", ["crew.0.name", "crew[0].name", "/crew/0/name", "$.crew[0].name"])
def test_a_path_has_several_spellings(path):
    assert WorldState(STATE).get(path) == "Ada"


def test_writes_count_versions_and_notify_before_they_answer(game):
    assert game("world/create", state=STATE) == {"world": "w1", "version": 0}
    game("world/subscribe", world="w1", path="player")
    for method, params, version in [
        ("set", {"path": "player.gold", "value": 5}, 0),
        ("set", {"path": "crew.1", "value": None}, 1),
        ("merge", {"patch": {"player": {"gold": 6, "wet": None, "bag": {"rope": 1}}}}, 2),
        ("remove", {"path": "player/bag"}, 3),
    ]:
        assert game(f"world/{method}", world="w1", **params)["version"] == version
    labels = {"world": "w1", "subscription": "sub1"}
    assert [m["params"] for m in game.seen if "method" in m] == [
        labels | {"path": "player.gold", "oldValue": 5, "newValue": 6},
        labels | {"path": "player.wet", "oldValue": False},
        labels | {"path": "player.bag", "newValue": {"rope": 1}},
        labels | {"path": "player.bag", "oldValue": {"rope": 1}},
    ]
    assert game("world/get", world="w1", path="crew.1")["exists"]
    assert game("world/snapshot", world="w1")["state"]["player"] == {"gold": 6}
    assert game("world/delete", world="w1")["endedSubscriptions"] == 1
    assert error_of(game.ask("world/unsubscribe", subscription="sub1"))[0] == -32056
    assert error_of(game.ask("world/get", world="w1"))[0] == -32052


def test_a_bad_write_changes_nothing(game):
    game("world/create", state=STATE)
    for path in ("a..b", "crew.5", "crew.x", "player.gold.x", "", "a." * 200 + "a"):
        error = game.ask("world/set", world="w1", path=path, value=1)["error"]
        assert error["data"] == {"code": "world_error", "world": "w1", "path": path}
    assert game("world/snapshot", world="w1") == {"world": "w1", "state": STATE, "version": 0}


@given(st.lists(st.text("ab01./[]$ -", max_size=8), max_size=8))
def test_any_path_is_written_and_read_back_or_refused(paths):
    world = WorldState(STATE)
    for path in paths:
        before = world.snapshot()
        try:
            world.set(path, {"a": [path]})
        except WorldError:
            assert world.snapshot() == before
        else:
            assert world.get(path) == {"a": [path]}


def used(name, world, **arguments):
    options = NPCOptions(world_readable=["crew", "player.gold"], world_writable=["player"])
    model = ScriptedModel([calls(name, **arguments), {"json": {"line": "So."}}])
    npc = NPC(Persona("Ada"), world=world, options=options, model=model)
    return npc.talk_sync("Hi").tool_calls[0]


def test_a_character_reads_only_what_is_open_to_it():
    world = WorldState(STATE)
    assert used("read_world_state", world, path="Player").output == {"gold": 5}
    hidden, absent = (used("read_world_state", world, path=p).output for p in ("vault", "other"))
    assert hidden.replace("vault", "other") == absent
    assert absent.endswith('holds {"crew":[{"name":"Ada"}],"player":{"gold":5}}')


def test_a_large_value_is_previewed():
    output = used("read_world_state", WorldState({"crew": ["x" * 50] * 99}), path="crew").output
    assert 0 < len(output["items"]) < 30
    assert "of 99" in output["_note"]


@pytest.mark.parametrize(
    ("path", "text", "stored"),
    [
        ("player.gold", "1,200", 1200),
        ("PLAYER.Gold", " 7 ", 7),
        ("player.wet", "Yes", True),
        ("player.new", "[1]", [1]),
        ("player.new", "a word", "a word"),
        ("player.gold", "1,5", None),
        ("player.gold", "1e999", None),
        ("player.wet", "damp", None),
        ("player", "5", None),
        ("vault.code", "1", None),
    ],
)
def test_an_update_keeps_the_stored_type_or_is_an_error(path, text, stored):
    world = WorldState(STATE)
    record = used("update_world_state", world, path=path, value=text)
    assert (record.is_error, world.version) == (stored is None, int(stored is not None))
    assert record.is_error or world.get(path.lower()) == stored


def test_a_world_grows_only_as_far_as_its_snapshot_loads_again(game):
    game("world/create", state={"a": "x" * 20 * 2**20})
    refused = game.ask("world/merge", world="w1", patch={"b": "ä" * 7 * 2**20})["error"]
    assert "past 60 MiB" in refused["message"]
    state = game("world/snapshot", world="w1")["state"]
    assert ([*state], game("world/create", state=state)["world"]) == (["a"], "w2")


def test_the_limit_is_on_the_size_and_not_on_all_that_was_ever_written():
    world = WorldState(max_bytes=100)
    for letter in "abcdef":
        world.set("note", letter * 60)
    with pytest.raises(WorldError, match="would grow past"):
        world.set("other", "x" * 60)
    assert world.snapshot() == {"note": "f" * 60}
