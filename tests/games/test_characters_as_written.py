"""What a character's model or author wrote arrives as written, or visibly not at all."""

import pytest
from support.command import calls
from support.server import Recorder

from oam import OamError
from oam.game import NPC, DecisionEngine, LineDelta, NPCOptions, Persona, Question, WorldState
from oam.game.memory import MAX_FACT_CHARS


def hild(*steps, default_emotion="neutral", tools=(), model=None, world=None, **options):
    persona = Persona("Hild", default_emotion=default_emotion)
    model = model or Recorder([*steps])
    return NPC(persona, tools=tools, world=world, options=NPCOptions(**options), model=model)


def open_gate(price: int):
    """Open the gate."""


@pytest.mark.parametrize(
    "suggestions",
    [
        ("Open gate!", "Price?", "Open the gate."),
        ("true", "old_tom", "Wait.\nNo, go on."),
        ("10. That is my last offer.", "- or not", "Why? " + "o" * 115),
    ],
)
def test_suggestions(suggestions):
    npc = hild({"json": {"line": "Well?", "player_options": suggestions}}, tools=[open_gate])
    assert npc.talk_sync("Hi").player_options == suggestions


@pytest.mark.parametrize("line", ["[Quest accepted] Go.", "[furious] Go.", "[1] Go.", "[sad"])
def test_brackets_that_hold_none_of_the_emotions_are_part_of_the_line(line):
    *events, reply = hild({"text": line, "chunks": 99}, reply_format="text").stream("Hi")
    assert "".join(e.delta for e in events if isinstance(e, LineDelta)) == reply.line == line
    assert reply.emotion == "neutral"
    assert hild({"text": line}).bark_sync() == line


def test_an_authors_own_emotions():
    steps = {"json": {"emotion": "Flirty", "line": "Hi."}}, {"json": {"line": "Hi."}}
    npc = hild(*steps, default_emotion="müde", emotions=["smug", "Flirty"])
    assert [npc.talk_sync("Hi").emotion for _ in steps] == ["Flirty", "müde"]
    step = npc.model.steps[0]
    assert step.schema.shape["properties"]["emotion"]["enum"] == ["smug", "Flirty"]
    assert "smug, Flirty" in step.instructions
    restored = NPC.restore(npc.state(), model=npc.model)
    assert (restored.persona, restored.options.emotions) == (npc.persona, ("smug", "Flirty"))
    tagged = hild({"text": "[gruff] No."}, default_emotion="gruff", reply_format="text")
    assert tagged.talk_sync("Hi").line == "No."


@pytest.mark.parametrize(
    "given",
    [{"default_emotion": " "}, {"emotions": [""]}, {"emotions": "sad"}, {"fallback_lines": "Hm"}],
)
def test_what_cannot_be_used_as_given_is_refused(given):
    with pytest.raises(OamError, match=r"blank|takes a list"):
        hild(**given)


def test_no_grammar_closes_a_text():
    npc, engine = hild({"json": {"line": "Hi."}}), DecisionEngine(model=Recorder([DECIDED]))
    npc.talk_sync("Hi")
    engine.decide_sync(Question("Fog.", ["stay", "go"]))
    for (step,) in (npc.model.steps, engine.model.steps):
        assert "maxLength" not in str(step.schema.shape)
        assert step.max_tokens


@pytest.mark.parametrize(("reply_format", "tokens"), [("text", 2), ("structured", 14)])
def test_a_reply_that_is_cut_off_says_so(smol, reply_format, tokens):
    npc = hild(model=smol, reply_format=reply_format, maximum_response_tokens=tokens, temperature=0)
    reply = npc.talk_sync("Tell me a long story.")
    npc.close()
    assert (reply.truncated, reply.is_fallback, reply.player_options) == (True, False, ())


def test_a_bark_is_whole_or_fails(smol):
    assert hild({"text": "Fog again,\nand rain."}).bark_sync() == "Fog again,\nand rain."
    with pytest.raises(OamError, match="cut off at barkMaximumTokens"):
        hild(model=smol, bark_maximum_tokens=1).bark_sync()


def test_a_fact_that_is_too_long_is_handed_back():
    noting = calls("remember_fact", fact="a" * (MAX_FACT_CHARS + 1))
    npc = hild(noting, {"json": {"line": "Hm."}}, memory_tools=["rememberFact"])
    assert "too long" in npc.talk_sync("Hi").tool_calls[0].output
    assert npc.memory.facts == ()


def test_the_author_is_told_of_world_values_that_the_prompt_leaves_out(caplog):
    world = WorldState({"fits": dict.fromkeys(map(str, range(30)), 1), "more": 1})
    world.summary(["fits", "fits.0"])
    assert not caplog.text
    world.summary(["fits", "more"])
    assert "only the first 30 values under 'fits', 'more'" in caplog.text


DECIDED = {"json": {"choice": "go"}}


@pytest.mark.parametrize(
    ("written", "read"),
    [(0, 0), (80.0, 80), ("80", 80), *((w, None) for w in ("high", None, 140, -1, 0.9, True))],
)
def test_a_confidence_is_the_models_own_or_none(written, read):
    model = Recorder([{"json": {"choice": "go", "confidence": written}}])
    assert (
        DecisionEngine(model=model).decide_sync(Question("Fog.", ["stay", "go"])).confidence == read
    )
