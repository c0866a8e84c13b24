"""The local model's steering, on a fake model whose wishes are known."""

import pytest
from support.command import tool
from support.downloads import llama_cpp_file
from support.fake_engine import model_that_writes, vocabulary

from oam import Agent, OamError, Paused, Text, Tool
from oam.engine.constraint import Constraint
from oam.engine.request import Branch
from oam.formats.grammar import answer_grammar
from oam.formats.template import CHATML
from oam.schema.schema import Schema

CALL = '{"name": "gate", "arguments": {"side": "north"}}'
TAGGED = f"<tool_call>[{CALL}]</tool_call>"
GATE = tool("gate", properties={"side": {"type": "string"}})


def gate(side: str):
    """Open a gate."""
    return "open"


def outcome_of(*texts, tools=(GATE,), template=None, schema=None, **options):
    source = template and llama_cpp_file(f"{template}.jinja").read_text()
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


def test_a_call_is_not_repeated_after_its_result():
    outcome = outcome_of(TAGGED, "It is open.", tools=[gate])
    assert (outcome.text, len(outcome.tool_calls), len(outcome.steps)) == ("It is open.", 1, 2)


def test_calls_stay_possible_with_a_schema():
    outcome = outcome_of(TAGGED, '{"open": true}', tools=[gate], schema=dict[str, bool])
    assert (outcome.value, len(outcome.tool_calls)) == ({"open": True}, 1)


def test_optional_arguments_come_in_any_order():
    page = Tool(
        "page", "Read.", {"properties": {name: {"type": "integer"} for name in ("offset", "limit")}}
    )
    wish = '<tool_call>[{"name": "page", "arguments": {"limit": 5, "offset": 20}}]</tool_call>'
    assert made(outcome_of(wish, tools=[page])) == [("page", {"limit": 5, "offset": 20})]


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
        outcome_of("12345", tools=[], schema=int, max_tokens=3)


def test_qwen_may_speak_and_then_call_twice():
    block = f"<tool_call>\n{CALL}\n</tool_call>"
    outcome = outcome_of(f"One moment.{block}\n{block}", template="Qwen-Qwen2.5-7B-Instruct")
    assert (outcome.text, len(made(outcome))) == ("One moment.", 2)


def test_llama_tells_a_call_from_an_answer_that_starts_like_one():
    template = (
        "{# <|start_header_id|> ipython tools_in_user_message #}"
        "{{ tools | default([]) | tojson }}{{ messages | tojson }}<|im_start|>assistant\n\n"
    )
    schema = {"properties": {"name": {"type": "string"}}, "required": ["name"]}
    for wish in ('{"name": "gatekeeper"}', CALL.replace("arguments", "parameters")):
        with model_that_writes(wish, template=template) as model:
            outcome = Agent(tools=[GATE], model=model).respond_sync("Go", schema=schema)
        assert isinstance(outcome, Paused) == ("parameters" in wish)


@pytest.mark.parametrize("template", [None, "Qwen-Qwen2.5-7B-Instruct"])
def test_thinking_cannot_be_written(template):
    assert "<think>" not in outcome_of("<think>Hmm</think>Yes.", "Yes.", template=template).text


def test_the_push_to_go_on_is_only_for_a_tool_that_the_prompt_names():
    def lamp():
        return "lit"

    def cancel_order():
        raise AssertionError("nobody asked")

    def wish(name):
        return f'<tool_call>[{{"name": "{name}", "arguments": {{}}}}]</tool_call>'

    template = "{# named SmolLM #}" + CHATML
    tools = [gate, lamp, cancel_order]
    with model_that_writes(
        wish("cancel_order"), wish("lamp"), TAGGED, "Done.", template=template
    ) as model:
        agent = Agent(tools=tools, model=model, tool_choice="gate", max_tool_rounds=2)
        outcome = agent.respond_sync("Open the gate, light the lamp, and keep order.")
    assert [record.call.name for record in outcome.tool_calls] == ["gate", "lamp"]
