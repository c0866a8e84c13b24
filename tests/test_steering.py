"""The local model's steering, on a fake model whose wishes are known."""

import json

import pytest
from support.command import tool
from support.downloads import llama_cpp_file
from support.fake_engine import (
    SMOLLM2_TEMPLATE,
    intending,
    model_that_replies,
    model_that_writes,
    tagged,
    vocabulary,
)

from oam import Agent, OamError, Partial, Paused, Text, Tool
from oam.decoding.call_bias import CallBias, Readout
from oam.decoding.grammar import answer_grammar
from oam.engine.constraint import Constraint
from oam.engine.request import Branch
from oam.models.local.profile import Profile
from oam.schema.schema import Schema

CALL = '{"name": "gate", "arguments": {"side": "north"}}'
TAGGED = f"<tool_call>[{CALL}]</tool_call>"
GATE = tool("gate", properties={"side": {"type": "string"}})
SIDE = Schema(GATE["function"]["parameters"]).shape


def gate(side: str):
    """Open a gate."""
    return "open"


def outcome_of(*texts, tools=(GATE,), template=None, schema=None, **options):
    source = llama_cpp_file(f"{template}.jinja").read_text() if template else SMOLLM2_TEMPLATE
    with model_that_writes(
        *texts, template=source, call_tokens="Qwen" in (template or "")
    ) as model:
        *events, outcome = Agent(tools=tools, model=model).stream(
            "Go", schema=schema, temperature=0, **options
        )
    if schema is None:
        assert "".join(event.delta for event in events if isinstance(event, Text)) == outcome.text
    return outcome


def made(outcome):
    assert isinstance(outcome, Paused)
    return [(call.name, call.arguments) for call in outcome.calls]


@pytest.mark.parametrize(
    "wish",
    [TAGGED, CALL, f"[{CALL}]", f"```json\n{CALL}\n```", CALL.replace("arguments", "parameters")],
)
def test_a_call_is_a_call_however_the_model_starts_it(wish):
    outcome = outcome_of(wish)
    assert (made(outcome), outcome.text) == ([("gate", {"side": "north"})], "")


@pytest.mark.parametrize(
    "wish", ["Hello.", "<b>Hi</b>", '{"name": "Ada"}', "[1, 2]", "Grüße 🙂 東京", "<"]
)
def test_prose_may_look_like_the_start_of_a_call(wish):
    assert outcome_of(wish).text == wish


@pytest.mark.parametrize("choice", ["required", "gate"])
def test_forcing_holds_when_the_model_would_rather_talk(choice):
    assert made(outcome_of("Hello.", TAGGED, tool_choice=choice)) == [("gate", {"side": "north"})]


def test_a_list_opens_with_its_first_item_when_the_model_wanted_no_list():
    words = vocabulary()
    schema = {
        "properties": {"a": {"items": {"type": "string"}, "type": "array"}},
        "required": ["a"],
    }
    constraint = Constraint([Branch("", answer_grammar(Schema(schema).shape))], words)
    for token in words.encode_text('{"a":'):
        constraint.consume(token)
    assert words.pieces[constraint.plainest(words.encode_text(' "')[0])] == b' ["'


@pytest.mark.parametrize("parameters", [None, {}, {"type": "object"}])
def test_a_tool_without_parameters_is_called_with_none(parameters):
    outcome = outcome_of(TAGGED, tools=[Tool("gate", "", parameters)], tool_choice="required")
    assert outcome.calls[0].openai_json()["function"]["arguments"] == "{}"


def test_none_holds_when_the_model_would_rather_call():
    assert outcome_of(TAGGED, "Hello.", max_tool_rounds=0).text == "Hello."


def test_explicit_declines_in_one_step_and_answers_in_the_next():
    outcome = outcome_of("Hello.", tool_choice="explicit")
    assert (outcome.text, [step.tool_calling_mode for step in outcome.steps]) == (
        "Hello.",
        ["required", "disallowed"],
    )
    assert made(outcome_of(TAGGED, tool_choice="explicit"))


def test_calls_stay_possible_with_a_schema():
    with model_that_replies(TAGGED, '{"open": true}') as model:
        outcome = Agent(tools=[gate], model=model).respond_sync("Go", schema=dict[str, bool])
    assert (outcome.value, len(outcome.tool_calls)) == ({"open": True}, 1)


def test_optional_arguments_come_in_any_order():
    page = Tool(
        "page", "Read.", {"properties": {name: {"type": "integer"} for name in ("offset", "limit")}}
    )
    wish = '<tool_call>[{"name": "page", "arguments": {"limit": 5, "offset": 20}}]</tool_call>'
    assert made(outcome_of(wish, tools=[page])) == [("page", {"limit": 5, "offset": 20})]


def test_an_optional_argument_may_stand_where_it_is_declared():
    properties = {"dry": {"type": "boolean"}, "side": {"type": "string"}}
    call = "gate", {"dry": True, "side": "north"}
    tools = [Tool("gate", "Open.", {"properties": properties, "required": ["side"]})]
    assert made(outcome_of(tagged(call), tools=tools)) == [call]


def test_a_round_holds_no_more_calls_than_the_budget():
    wish = f"<tool_call>[{', '.join([CALL] * 5)}]</tool_call>"
    assert len(made(outcome_of(wish))) == 5
    assert len(made(outcome_of(wish, max_tool_calls=2))) == 2


def test_the_token_limit_cuts_prose_and_fails_a_call_or_a_structured_answer():
    outcome = outcome_of("One two", max_tokens=3)
    assert (outcome.text, outcome.truncated) == ("One", True)
    with pytest.raises(OamError, match="a tool call was cut off at the limit of 25"):
        outcome_of(TAGGED, max_tokens=25)
    with pytest.raises(OamError, match="structured answer was cut off"):
        outcome_of('{"answer": 1234567}', tools=[], schema=int, max_tokens=3)


def test_qwen_may_speak_and_then_call_twice():
    block = f"<tool_call>\n{CALL}\n</tool_call>"
    outcome = outcome_of(f"One moment.{block}\n{block}", template="Qwen-Qwen2.5-7B-Instruct")
    assert (outcome.text, len(made(outcome))) == ("One moment.", 2)


def test_a_bare_call_is_told_from_an_answer_that_starts_like_one():
    template = (
        "{{ tools | default([]) | tojson }}{% for m in messages %}<|im_start|>{{ m.role }}\n"
        "{{ m.content }}{% for c in m.tool_calls %}{{ c.function | tojson }}{% endfor %}"
        "<|im_end|>{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )
    schema = {"properties": {"name": {"type": "string"}}, "required": ["name"]}
    for wish, options in (
        ('{"name": "gatekeeper"}', {"schema": schema}),
        ('He is {"name": "gatekeeper"}', {}),
        (CALL, {"schema": schema}),
        (f"Here: {CALL}", {}),
    ):
        with model_that_writes(wish, template=template) as model:
            outcome = Agent(tools=[GATE], model=model).respond_sync("Go", temperature=0, **options)
        assert isinstance(outcome, Paused) == (CALL in wish)


def test_a_thinking_model_cannot_begin_with_a_thought():
    template = "{# </think> #}" + SMOLLM2_TEMPLATE
    with model_that_writes("<think>Hmm</think>Yes.", "Yes.", template=template) as model:
        assert "<think>" not in Agent(model=model).respond_sync("Go", temperature=0).text


@pytest.mark.parametrize("favours_calls", [True, False])
@pytest.mark.parametrize("by_readout", [True, False])
def test_a_profiles_bias_decides_between_a_call_and_words(favours_calls, by_readout):
    push = 20 if favours_calls else -20
    bias = CallBias(readout=Readout([], [], [push, 0, 0, 0, 0])) if by_readout else CallBias(push)
    wishes = ("Hello.", TAGGED) if favours_calls else (TAGGED, "Hello.")
    with model_that_writes(*wishes, profile=Profile(biases={"first": bias})) as model:
        outcome = Agent(tools=[GATE], model=model).respond_sync("Go", temperature=0)
    assert isinstance(outcome, Paused) == favours_calls


def test_a_model_that_is_pushed_to_words_does_not_slip_into_bare_json():
    profile = Profile(biases={"first": CallBias(-30)})
    with model_that_writes(TAGGED, '{"name": "other"}', "No.", profile=profile) as model:
        assert Agent(tools=[GATE], model=model).respond_sync("Go", temperature=0).text == "No."
    with model_that_writes('{"name": "Ada"}', TAGGED, profile=profile) as model:
        outcome = Agent(tools=[GATE], model=model).respond_sync("Go", temperature=0)
    assert outcome.text == '{"name": "Ada"}'


def test_a_model_cannot_make_up_a_result_in_place_of_its_call():
    assert made(outcome_of("<tool_response>open</tool_response>", TAGGED))


@pytest.mark.parametrize("name", ["timer", "gat", "gates"])
@pytest.mark.parametrize("wish", [TAGGED, CALL, f"```json\n{CALL}\n```"])
def test_a_call_of_a_tool_that_is_not_there_becomes_words_and_no_other_tool(wish, name):
    outcome = outcome_of(wish.replace("gate", name), "I cannot.", TAGGED)
    assert outcome.text == "I cannot."
    assert outcome.usage.output_tokens > outcome_of("I cannot.").usage.output_tokens


def test_a_tool_that_is_not_there_is_not_swapped_after_a_sentence_either():
    wishes = "Sure. " + TAGGED.replace("gate", "timer"), "Sure. Or not.", "Sure. " + TAGGED
    assert outcome_of(*wishes).text == "Sure. Or not."


def test_under_explicit_a_tool_that_is_not_there_declines():
    outcome = outcome_of(TAGGED.replace("gate", "timer"), "I cannot.", tool_choice="explicit")
    assert [step.tool_calling_mode for step in outcome.steps] == ["required", "disallowed"]


def test_a_string_opens_with_its_usual_token_when_the_model_wanted_a_number():
    words = vocabulary()
    constraint = Constraint([Branch("answer", answer_grammar(SIDE))], words)
    for token in words.encode_text('{"side":'):
        constraint.consume(token)
    space = words.pieces.index(b" ")
    assert constraint.is_a_stray_space(space)
    assert words.pieces[constraint.plainest(space)] == b' "'


@pytest.mark.parametrize(
    ("schema", "value"),
    [
        ({"enum": ["a", "b"]}, "b"),
        ({"type": "integer"}, 12),
        ({"type": ["string", "null"]}, "}{}"),
        ({"type": "array", "items": {"$ref": "#"}}, [[], [[]]]),
        ({"type": "array", "items": {"type": "object"}}, [{"answer": {}}]),
    ],
)
@pytest.mark.parametrize("tools", [(), (GATE,)])
def test_a_bare_value_is_written_in_an_object_and_delivered_without_it(schema, value, tools):
    with model_that_writes(json.dumps({"answer": value})) as model:
        *events, outcome = Agent(tools=tools, model=model).stream("Go", schema=schema)
    streamed = "".join(event.delta for event in events if isinstance(event, Partial))
    assert (outcome.value, streamed) == (value, json.dumps(value))


def test_the_object_around_a_bare_value_does_not_use_up_the_token_limit():
    assert outcome_of('{"answer": 7}', schema={"type": "integer"}, max_tokens=2).value == 7


def test_tools_past_the_window_are_shown_by_name_and_stay_callable():
    padding = "Looks a record up in one of the many registers of the town. " * 2
    key = {"properties": {"key": {"type": "string"}}}
    tools = [Tool(f"register_{n}", padding, key) for n in range(80)]
    tools.append(Tool("forecast", "The weather in a city.", key))
    call = "register_79", {"key": "Lima"}
    with model_that_writes(tagged(call)) as model:
        step, *_, outcome = Agent(tools=tools, model=model).stream("What is the weather in Lima?")
    assert made(outcome) == [call]
    assert "register_79" in step.step.tools_shown_by_name
    assert "forecast" not in step.step.tools_shown_by_name
    assert len(step.step.enabled_tools) == 81


def giving_way(words, call):
    """A model that is set on its call until it has read a guard's reason."""
    set_on_it, told = intending(words, call, f"Sure: {TAGGED}"), intending(words, "Which gate?")

    def logits(tokens, width):
        is_told = b"Call no tool" in b"".join(words.pieces[token] for token in tokens)
        return (told if is_told else set_on_it)(tokens, width)

    return logits


def outcome_under_a_readout(call, log_odds, guards):
    bias = CallBias(readout=Readout([], [], [log_odds, 0, 0, 0, 0]), threshold=1)
    profile = Profile(listing="signatures", biases={"first": bias}, guards=guards)
    with model_that_writes(call, profile=profile, wishes=giving_way) as model:
        return Agent(tools=[gate], model=model).respond_sync("Go", temperature=0, max_tool_rounds=1)


@pytest.mark.parametrize("call", [TAGGED, CALL])
@pytest.mark.parametrize("log_odds", [-4, 0.5])
def test_a_call_that_the_readout_doubts_is_handed_back_however_it_is_written(call, log_odds):
    assert outcome_under_a_readout(call, log_odds, guards=()).tool_calls
    guarded = outcome_under_a_readout(call, log_odds, guards=("doubted",))
    assert (guarded.text, guarded.tool_calls) == ("Which gate?", ())
    assert [done.guard for done in guarded.steps[0].interventions] == ["doubted"]


def test_a_call_that_the_readout_favours_is_not_doubted():
    outcome = outcome_under_a_readout(TAGGED, 2, guards=("doubted",))
    assert (len(outcome.tool_calls), outcome.steps[0].interventions) == (1, ())


@pytest.mark.parametrize("then", ['\n{"gate": "open"}', "\nIt is open.", "\n\nIt is open.", "Done"])
@pytest.mark.parametrize("call_tokens", [True, False])
@pytest.mark.parametrize("count", [1, 2])
def test_a_model_that_goes_on_after_its_calls_is_not_forced_into_another(then, call_tokens, count):
    round_ = "\n".join([f"<tool_call>\n{CALL}\n</tool_call>"] * count)
    template = llama_cpp_file("Qwen-Qwen2.5-7B-Instruct.jinja").read_text()
    wishes = round_ + then, round_ + "\n<tool_call>"
    with model_that_writes(*wishes, template=template, call_tokens=call_tokens) as model:
        outcome = Agent(tools=[GATE], model=model).respond_sync("Go", temperature=0)
    assert made(outcome) == [("gate", {"side": "north"})] * count
