"""Characters, decisions and content: in Python, and over the bridge."""

import asyncio
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.bridge import error_of, scripted
from support.command import calls, on_a_terminal
from support.server import Recorder

from oam import OamError, open_model
from oam.agent.blocking import wait_for
from oam.families.known import SMOLLM2
from oam.families.plain import with_requests
from oam.game import NPC, LineDelta, LineReset, Memory, NPCOptions, Persona, WorldState

ODO = {"name": "Odo Fenn", "role": "a ferryman", "secrets": ["the boat leaks"]}
OARS = {"name": "oars", "description": "Count the oars."}
BLOCKED = {"error": "guardrail_violation"}


def saying(line, **more):
    return {"json": {"emotion": "happy", "line": line} | more}


def odo(*steps, memory=None, world=None, **options):
    model = Recorder({"steps": steps, "fallback": saying("Aye.")})
    return NPC(
        Persona(**ODO), memory=memory, world=world, options=NPCOptions(**options), model=model
    )


def test_a_streamed_turn_with_a_tool_of_the_game(game):
    game.tools["oars"] = lambda: {"result": {"output": 2}}
    options = ["1. Why?", '2. "why?"', "", "- Thanks", "4) Bye", "5. More"]
    reply = saying('**Odo:** "Two oars."', player_options=options, ends_conversation=True)
    game("world/create")
    created = game(
        "npc/create",
        persona=ODO | {"age": 60},
        tools=[OARS],
        world="w1",
        options={"memoryTools": "remember_fact"},
        model=scripted(calls("oars"), reply),
    )
    assert created["tools"] == ["oars", "read_world_state", "remember_fact"]
    assert created["warnings"] == ["the unknown key 'persona.age' is ignored"]
    result = game("npc/talk", npc="npc1", line="How many?", stream=True)
    assert (result["line"], result["emotion"]) == ("Two oars.", "happy")
    assert (result["playerOptions"], result["endsConversation"]) == (
        ["Why?", "Thanks", "Bye"],
        True,
    )
    kinds = [event["type"] for event in game.events()]
    assert kinds == ["toolCallStarted", "toolCallCompleted", "emotion", "lineDelta"]
    assert game.until(method="tool/call")["params"]["npc"] == "npc1"


def test_after_a_result_the_question_is_put_again_in_no_familys_wording():
    npc = odo(calls("read_world_state", path="fare"), world=WorldState({"fare": 3}))
    npc.talk_sync("How much?")
    request = with_requests(npc.model.steps[-1])[-1].text
    assert "How much?" in request
    assert "<tool_response>" not in request
    assert SMOLLM2.after_results not in request


def test_a_save_opens_after_an_engine_has_made_every_number_a_float(game):
    game("npc/create", persona=ODO, memory={"relationship": 7}, options={"maxFacts": 3})
    state = game("npc/state", npc="npc1")["state"]
    game("npc/restore", npc="twin", state=json.loads(json.dumps(state), parse_int=float))
    twin = game("npc/state", npc="twin")["state"]
    assert json.dumps([twin["memory"], twin["options"]]) == json.dumps(
        [state["memory"], state["options"]]
    )
    assert error_of(game.ask("npc/update", npc="twin", options={"maxFacts": 2.5}))[0] == -32602


WORDS = ["Odo", " Fenn", " says", ":", "*", "**", "_", '"', "'", "“", "”", " ", "\n", "[sad]", "["]


@given(st.lists(st.sampled_from([*WORDS, "Row", "s"])).map("".join), st.booleans())
def test_a_streamed_line_only_ever_grows(text, is_text):
    step = ({"text": text} if is_text else saying(text)) | {"chunks": 999}
    *events, reply = odo(step, reply_format="text" if is_text else "automatic").stream("Hi")
    assert not any(isinstance(event, LineReset) for event in events)
    assert "".join(e.delta for e in events if isinstance(e, LineDelta)) == reply.line != ""


def test_text_takes_its_emotion_from_a_tag():
    reply = odo({"text": "[Angry] Odo says: Get off."}, reply_format="text").talk_sync("Hi")
    assert (reply.emotion, reply.line, reply.player_options) == ("angry", "Get off.", ())


@pytest.mark.parametrize(
    ("relationship", "threshold", "is_told"), [(49, 50, False), (50, 50, True), (-99, None, True)]
)
def test_a_locked_secret_never_reaches_the_model(relationship, threshold, is_told):
    options = {"secrets_unlock_at_relationship": threshold, "compact_after_turns": 3}
    npc = odo(memory=Memory(relationship=relationship), **options)
    for _ in range(4):
        npc.talk_sync("Any secrets?")
    wait_for(npc.settle())
    npc.bark_sync()
    told = ["leaks" in repr((step.instructions, step.entries)) for step in npc.model.steps]
    assert told == [is_told] * 3 + [False, is_told, False, False]


def test_memory_changes_only_when_the_turn_succeeds():
    noting = calls("remember_fact", fact="Likes eels")
    warming = calls("change_relationship", reason="kind", delta=50)
    steps = [noting, {"error": "busy"}, noting, warming, saying("Good."), noting]
    npc = odo(*steps, memory_tools=["all"])
    with pytest.raises(OamError):
        npc.talk_sync("I like eels")
    assert (npc.memory, npc.history) == (Memory(), ())
    assert npc.talk_sync("I like eels").relationship == 10
    npc.talk_sync("I like eels")
    assert npc.memory == Memory(["Likes eels"], 10)
    assert "Likes eels" in npc.model.steps[-1].instructions


def test_context_holds_for_one_turn_and_the_world_is_summed_up():
    npc = odo(world=WorldState({"river": {"level": 3}}), world_context_paths=["river"])
    npc.talk_sync("Hi", context={"fog": True})
    assert npc.model.read == ['river.level: 3\n\n{"fog":true}\n\nPlayer: Hi']
    npc.talk_sync("")
    assert npc.model.read == ["Player: Hi", "Aye.", "river.level: 3\n\nPlayer: (says nothing)"]


def test_a_blocked_turn_is_tried_as_text_and_then_falls_back():
    reading = calls("read_world_state", path="fare")
    steps = reading, BLOCKED, {"text": "Two coins."}, *[BLOCKED] * 4
    npc = odo(*steps, world=WorldState({"fare": 2}), fallback_lines=["A", "B"])
    assert npc.talk_sync("Fare?").line == "Two coins."
    assert npc.model.read[-1].startswith("read_world_state: 2")
    replies = [npc.talk_sync("Well?") for _ in range(2)]
    assert [(r.line, r.is_fallback, r.usage.total_tokens) for r in replies] == [
        ("A", True, 0),
        ("B", True, 0),
    ]
    assert npc.turn_count == 1
    with pytest.raises(OamError, match="guardrail"):
        odo(BLOCKED, BLOCKED, fallback_on_guardrail=False).talk_sync("Hi")


def test_a_failed_summary_is_logged_and_drops_nothing(caplog):
    steps = saying("1"), saying("2"), BLOCKED, saying("3"), {"text": "They met."}
    npc = odo(*steps, compact_after_turns=2, keep_recent_turns=1)

    async def talk():
        await npc.talk("Hi")
        await npc.settle()
        return npc.turn_count, npc.memory.summary

    assert [asyncio.run(talk()) for _ in range(3)] == [(1, None), (2, None), (1, "They met.")]
    assert "kept whole" in caplog.text


def test_200_turns_save_in_kilobytes_and_restore_whole(game):
    game("world/create")
    options = {"secretsUnlockAtRelationship": None, "toolChoice": {"tool": "oars"}}
    setting = {"persona": ODO, "tools": [OARS], "world": "w1", "options": options}
    game("npc/create", **setting, model=scripted(fallback=saying("Aye.")))
    for number in range(200):
        game("npc/talk", npc="npc1", line=f"Line {number}")
    saved = game("npc/state", npc="npc1")
    assert len(json.dumps(saved)) < 6000
    assert error_of(game.ask("npc/restore", state=saved)) == (-32051, "npc_exists")
    game("npc/delete", npc="npc1")
    assert game("npc/restore", state=saved)["warnings"] == []
    again = game("npc/state", npc="npc1")
    for state in (saved, again):
        del state["state"]["transcript"]["transcript"]["entries"][0]  # its ids are new
    assert again == saved
    game("world/delete", world="w1")
    assert "is gone" in game("npc/restore", state=saved["state"], npc="other")["warnings"][0]


def test_a_conversation_on_real_weights_outlasts_a_small_window(smol_path):
    options = NPCOptions(reply_format="text", compact_after_turns=0, maximum_response_tokens=6)
    model = open_model(smol_path, context_size=400)
    try:
        npc = NPC(Persona(**ODO), options=options, model=model)
        usages = [npc.talk_sync(f"Tell me of crossing {n}.").usage for n in range(12)]
    finally:
        model.close()
    assert max(usage.input_tokens for usage in usages) <= 200
    assert npc.turn_count == 12


def test_a_structured_turn_on_real_weights(smol):
    reply = NPC(Persona(**ODO), model=smol, options=NPCOptions(temperature=0)).talk_sync("Hello!")
    assert reply.line
    assert not reply.is_fallback


def test_an_update_is_all_or_nothing(game):
    game("npc/create", persona=ODO, options={"secretsUnlockAtRelationship": 5})
    bad = {"persona": {"role": "a king"}, "options": {"playerOptionCount": 5}}
    assert (
        "'options.playerOptionCount'"
        in game.ask("npc/update", npc="npc1", **bad)["error"]["message"]
    )
    assert game("npc/list")["npcs"][0]["role"] == "a ferryman"
    changes = {"options": {"secretsUnlockAtRelationship": None}, "memory": {"relationship": 500}}
    game("npc/update", npc="npc1", persona={"role": None}, **changes)
    state = game("npc/state", npc="npc1")["state"]
    assert (state["persona"]["role"], state["memory"]["relationship"]) == ("", 100)
    assert state["options"]["secretsUnlockAtRelationship"] == 50
    game("npc/reset", npc="npc1", clearMemory=True)
    assert game("npc/list")["npcs"][0]["relationship"] == 0


def test_a_bark_passes_a_waiting_turn(game):
    model = scripted(calls("oars"), {"text": '\nOdo: "Fog again."\n'}, {"text": " "})
    game("npc/create", persona=ODO, tools=[OARS], model=model)
    turn = game.start("npc/talk", npc="npc1", line="Hi")
    game.until(method="tool/call")
    assert game("npc/bark", npc="npc1", situation={"fog": 1})["line"] == "Fog again."
    assert error_of(game.ask("npc/bark", npc="npc1"))[0] == -32012
    assert game("npc/cancel", npc="npc1")["cancelled"] == 1
    assert error_of(game.until(id=turn))[0] == -32009
    assert (
        error_of(game.ask("npc/talk", npc="npc1", line="", toolChoice={"tool": "x"}))[0] == -32011
    )


def test_each_decision_of_many_has_its_own_outcome(game):
    question = {"situation": "Fog.", "options": ["anchor", {"id": " sail "}]}
    requests = [
        question | {"tools": [OARS]},
        question | {"fallbackOptionID": "anchor"},
        question,
        question | {"options": ["only"]},
    ]
    steps = calls("oars"), {"json": {"choice": "SAIL", "confidence": 100.0}}, BLOCKED
    model = scripted(*steps, {"json": {"choice": "swim"}})
    game.tools["oars"] = lambda: {"result": {"output": 2}}
    results = game("decision/decideMany", requests=requests, maxConcurrency=1, model=model)[
        "results"
    ]
    assert error_of(results.pop(2)) == (-32012, "generation_failed")
    assert [(r["optionID"], r["confidence"], r["isFallback"]) for r in results] == [
        ("sail", 100, False),
        ("anchor", 0, True),
        ("only", 100, False),
    ]
    assert game.until(method="tool/call")["params"]["index"] == 0
    for bad, code in [({"options": ["a", " a"]}, -32602), ({"actor": "nobody"}, -32050)]:
        assert error_of(game.ask("decision/decide", **question | bad))[0] == code


def test_content_fits_its_schema(game):
    schema = {"properties": {"name": {"type": "string"}, "price": {"minimum": 1}}}
    model = scripted({"json": {"price": 0}}, {"json": {"price": 3, "name": "Oar"}})
    content = game("content/generate", prompt="An item", schema=schema, model=model)["content"]
    assert [*content.items()] == [("name", "Oar"), ("price", 3)]
    error = game.ask("content/generate", prompt="", schema={"type": "thing"})["error"]
    assert error["data"] == {"code": "invalid_schema", "path": "schema", "schemaPath": "#/type"}


TAVERN = [
    calls("order", item="stew"),
    saying("Four gold.", player_options=["Lovely!"]),
    saying("Thank you."),
    {"json": {"reasoning": "A good guest.", "choice": "free_drink", "confidence": 90}},
]


def test_the_tavern_takes_the_menus_price(oam):
    run = oam("demo", "tavern", "--line", "Stew, please", "--line", "Bye", script=TAVERN)
    assert run.stdout.count("gold 16") == 2
    assert "Mira (happy): Four gold." in run.stdout
    assert "free_drink (90% sure)" in run.stdout


def test_a_goodbye_closes_the_tavern(oam):
    script = [saying("Good night.", ends_conversation=True), {"json": {"choice": "throw_out"}}]
    status, screen = on_a_terminal(oam, b"Bye\n", "demo", "tavern", script=script)
    assert status == 0
    assert "Mira decides: throw_out" in screen
    assert "sure" not in screen


def test_the_tavern_on_a_terminal_takes_a_suggestion_by_number(oam):
    status, screen = on_a_terminal(oam, b"Stew\n1\n\n", "demo", "tavern", script=TAVERN)
    assert status == 0
    assert "You: Lovely!" in screen
