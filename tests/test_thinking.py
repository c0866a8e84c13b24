"""A thought before the reply: on a fake model whose wishes are known, and at each door."""

import asyncio
import json
from contextlib import closing

import numpy as np
import pytest
from support.bridge import scripted
from support.command import calls, tool
from support.downloads import llama_cpp_file
from support.fake_engine import HEADER, SMOLLM2_TEMPLATE, intending, model_that_writes
from support.noise import noise_model
from support.upstream import chunk, saying, upstream_server

from oam import Agent, OamError, Text, Thought, open_model
from oam.core.transcript import Prompt
from oam.decoding.call_bias import CallBias
from oam.families.step import Step
from oam.models.local.profile import Profile

GATE = tool("gate", properties={"up": {"type": "boolean"}})
CALL = '<tool_call>\n{"name": "gate", "arguments": {"up": true}}\n</tool_call>'
SMOLLM3, QWEN3 = "HuggingFaceTB-SmolLM3-3B", "Qwen-Qwen3-0.6B"
THINKS = [{"thought": "Hm.", "text": "Yes."}]


def thinker(thought, *replies, template=SMOLLM3, prompts=None, **options):
    """It thinks while its thought is open, and then writes the first reply that it may."""

    def wishes(words, *_):
        thinking, replying = intending(words, f"{thought}\n</think>"), intending(words, *replies)
        header = words.encode_prompt(HEADER.decode())

        def logits(tokens, width):
            text = b"".join(words.pieces[token] for token in tokens)
            if prompts is not None:
                prompts.append(text.decode(errors="replace"))
            inside, is_closed, after = text.rpartition(b"<think>\n")[2].partition(b"</think>\n")
            after = after.removeprefix(b"\n") if template == QWEN3 else after
            wish, written = (replying, after) if is_closed else (thinking, inside)
            return np.asarray(wish([*header, *written], width))

        return logits

    source = llama_cpp_file(f"{template}.jinja").read_text()
    return model_that_writes(template=source, wishes=wishes, **options)


def outcome_of(model, instructions=None, tools=(), **options):
    agent = Agent(instructions, tools=tools, model=model)
    *events, outcome = agent.stream("Go", temperature=0, **options)
    assert "".join(e.delta for e in events if isinstance(e, Thought)) == outcome.thought
    if "schema" not in options:
        assert "".join(e.delta for e in events if isinstance(e, Text)) == outcome.text
    return outcome


@pytest.mark.parametrize("template", [SMOLLM3, QWEN3])
def test_the_thought_comes_apart_from_the_answer_and_only_on_request(template):
    with thinker("Größe 🙂 </b>\n\nSo.", "Yes.", template=template) as model:
        on, off = outcome_of(model, think=True), outcome_of(model)
    assert (on.thought, on.text) == ("Größe 🙂 </b>\n\nSo.", "Yes.")
    assert on.usage.output_tokens - on.usage.thought_tokens == off.usage.output_tokens
    assert (off.thought, off.text, off.usage.thought_tokens) == ("", "Yes.", 0)


def test_the_grammar_binds_what_follows_the_thought_and_not_the_thought():
    thought = 'Perhaps {"name": "gate"} or 7.'
    with thinker(thought, "In words.", CALL, '{"answer": 7}') as model:
        forced = outcome_of(model, tools=[GATE], tool_choice="required", think=True)
        number = outcome_of(model, schema={"type": "integer"}, think=True)
    assert (forced.thought, forced.calls[0].arguments) == (thought, {"up": True})
    assert (number.thought, number.value) == (thought, 7)


def test_a_bias_that_was_fitted_without_a_thought_does_not_overrule_one():
    profile = Profile(biases={"first": CallBias(-99)})
    with thinker("A call.", CALL, "No.", profile=profile) as model:
        assert outcome_of(model, tools=[GATE]).text == "No."
        assert outcome_of(model, tools=[GATE], think=True).calls[0].name == "gate"


def test_a_call_token_ends_a_thought():
    with thinker(f"So.{CALL}", CALL, template=QWEN3, call_tokens=True) as model:
        outcome = outcome_of(model, tools=[GATE], think=True)
    assert (outcome.thought, outcome.calls[0].name) == ("So.", "gate")


@pytest.mark.parametrize(
    ("options", "count"),
    [
        ({"think": 10}, 10),
        ({"think": True, "max_tokens": 40}, 20),
        ({"think": 900, "max_tokens": 600}, 344),
    ],
)
def test_a_thought_ends_at_its_budget_and_leaves_room_for_the_answer(options, count):
    prompts = []
    with thinker("x" * 400, "Yes.", prompts=prompts) as model:
        outcome = outcome_of(model, **options)
    assert (outcome.thought, outcome.text, outcome.truncated) == ("x" * count, "Yes.", False)
    assert "\n</think>\nYes" in prompts[-1]


def test_smollm3_takes_its_own_switch_from_the_instructions():
    with thinker("Hm.", "Yes.") as model:
        assert outcome_of(model, "Be brief. /think").thought == "Hm."
        assert outcome_of(model, "Be brief. /think", think=False).thought == ""
        assert outcome_of(model, "Files are in /think/notes.").thought == ""
    with thinker("Hm.", "Yes.", template=QWEN3) as model:
        assert outcome_of(model, "/think").thought == ""


def test_a_model_that_cannot_think_says_so():
    source = "{# </think> #}" + SMOLLM2_TEMPLATE
    with model_that_writes("Hi.", template=source) as model, pytest.raises(OamError) as raised:
        outcome_of(model, think=True)
    assert raised.value.message == "fake is not a model that can think"


@pytest.mark.parametrize("name", ["qwen3", "qwen3.5", "lfm2.5", "gemma4", "ministral", "gpt-oss"])
def test_on_real_templates_even_noise_thinks_and_then_calls(name, monkeypatch):
    monkeypatch.setenv("OAM_THREADS", "1")
    with closing(open_model(noise_model(name))) as model:
        outcome = outcome_of(model, tools=[GATE], tool_choice="gate", think=8, max_tool_calls=1)
    assert (outcome.calls[0].name, outcome.usage.thought_tokens) == ("gate", 8)
    assert outcome.thought


def test_a_step_of_two_tokens_has_room_for_a_thought_and_a_word():
    async def items(model):
        step = Step(entries=[Prompt("Hi")], max_tokens=2, thought_budget=50)
        return [item async for item in model.step(step)]

    with thinker("Hm.", "Yes.") as model:
        end = asyncio.run(items(model))[-1]
    assert (end.usage.output_tokens, end.cut_off) == (2, "answer")


def test_the_command_line_keeps_the_thought_out_of_stdout_and_the_transcript(oam):
    flags = "--think", "-v", "--save-transcript", "talk.json"
    run = oam("respond", *flags, "Hi", script=THINKS)
    assert (run.stdout, "\nThinking: Hm.\n" in run.stderr) == ("Yes.\n", True)
    assert "Hm." not in (oam.folder / "talk.json").read_text()
    events = oam("respond", "--think-budget", "9", "--events", "Hi", script=THINKS).events
    assert events[1] == {"type": "thought", "delta": "Hm."}
    assert events[-1]["response"]["thought"] == "Hm."


def test_a_paused_turn_goes_on_thinking(oam):
    oam.write("tools.json", [GATE])
    first = [calls("gate", up=True) | {"thought": "Up."}]
    paused = oam("respond", "--think", "--tools", "tools.json", "Hi", script=first).json
    flags = "--resume", paused["transcript"], "--tool-output", f"{paused['calls'][0]['id']}=ok"
    resumed = oam("respond", "--json", *flags, script=THINKS).json
    assert (paused["thought"], resumed["thought"]) == ("Up.", "Hm.")


def test_a_game_turns_thinking_on_for_a_session_or_a_turn(game):
    game("session/create", model=scripted(*THINKS * 2), options={"think": 50})
    result = game("session/respond", session="s1", prompt="Hi", stream=True)
    assert (result["thought"], result["text"]) == ("Hm.", "Yes.")
    assert {"type": "thought", "delta": "Hm."} in game.events()
    assert "thought" not in game("session/respond", session="s1", prompt="Hi", think=False)


@pytest.mark.parametrize(
    "events",
    [
        [chunk(reasoning_content="H"), chunk(reasoning_content="m."), *saying("Yes.")],
        [chunk(reasoning="Hm."), *saying("Yes.")],
        saying("<thi", "nk>\nH", "m.\n</th", "ink>\n\nYes."),
    ],
)
def test_an_upstreams_thought_is_read_in_any_of_its_forms(events):
    with upstream_server(lambda _: events) as server:
        on, off = outcome_of(server.url, think=200), outcome_of(server.url)
    assert (on.thought, on.text, off.thought, off.text) == ("Hm.", "Yes.", "", "Yes.")
    asked = [{k: v for k, v in body.items() if "ing_" in k} for body in server.bodies]
    assert asked == [{"reasoning_effort": "low"}, {}]


def test_eval_gives_the_thought_its_budget_on_top_of_the_replys(oam, serve):
    behind = serve(THINKS)
    case = {"id": "a", "messages": [{"role": "user", "content": "Hi"}], "answers": []}
    oam.write("cases.jsonl", json.dumps(case))
    run = oam("eval", "cases.jsonl", "--model", f"{behind.url}/v1", "--think-budget", "77")
    (step,) = behind.model.steps
    assert (run.exit_code, step.thought_budget, step.max_tokens) == (0, 77, 477)
