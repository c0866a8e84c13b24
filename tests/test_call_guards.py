"""The guards on what a model proposes, on a script that also answers their questions."""

import json

import pytest
from support.command import calls, tool
from support.fake_engine import model_that_replies, tagged

from oam import Agent, GuardIntervened, OamError, ScriptedModel, Text
from oam.core.transcript import Output

READS, CHANGES, IF, NO_IF = ({"text": text} for text in ("Reads", "Changes", "if", "None"))
MET = {"text": "Condition: under 18. Found: 16. Met: Yes"}
NOT_MET = {"text": "Condition: under 18. Found: 19. Met: No"}
DONE = {"text": "Done."}
COLD = "if it is under 18, heat"


def find_order(item: str):
    """Find an order."""
    return {"order_id": "A17"}


def cancel_order(order_id: str):
    """Cancel an order."""
    return "cancelled"


def temperature():
    """Read the thermometer."""
    return 16


def heat():
    """Turn the heating on."""
    return "on"


def together(*steps):
    return {"toolCalls": [call for step in steps for call in step["toolCalls"]]}


def turn(prompt, tools, guards, *script, **options):
    """The calls that ran, what the guards did, and the answer."""
    agent = Agent(tools=tools, model=ScriptedModel(list(script)), guards=guards, **options)
    *events, outcome = agent.stream(prompt)
    done = [event.intervention for event in events if isinstance(event, GuardIntervened)]
    assert done == [each for step in outcome.steps for each in step.interventions]
    assert "".join(event.delta for event in events if isinstance(event, Text)) == outcome.text
    kept = [entry for entry in agent.conversation.history if isinstance(entry, Output)]
    assert [entry.call_id for entry in kept] == [record.call.id for record in outcome.tool_calls]
    ran = [(record.call.name, *record.call.arguments.values()) for record in outcome.tool_calls]
    return ran, [(each.guard, each.action) for each in done], outcome.text


ORDERS = [find_order, cancel_order]
GUESS, FIND = calls("cancel_order", order_id="12345"), calls("find_order", item="kettle")
CANCEL = calls("cancel_order", order_id="A17")
CHAIN = [("find_order", "kettle"), ("cancel_order", "A17")]


def test_a_made_up_id_is_handed_back_with_the_tool_that_returns_it():
    script = GUESS, READS, {"template": "{toolOutput}"}
    ran, done, text = turn("Cancel my kettle", ORDERS, ["unknown-ids"], *script)
    assert (ran, done) == ([], [("unknown-ids", "handedBack")])
    assert text == (
        'Error: not run. The order_id "12345" stands nowhere in the conversation.'
        " Call find_order first to find it."
    )


@pytest.mark.parametrize(
    ("script", "action"),
    [([GUESS, READS, FIND], "handedBack"), ([together(FIND, GUESS), READS], "putOff")],
)
def test_the_lookup_comes_first(script, action):
    outcome = turn("Cancel my kettle", ORDERS, ["unknown-ids"], *script, CANCEL, DONE)
    assert outcome == (CHAIN, [("unknown-ids", action)], "Done.")


def test_a_model_may_turn_an_objection_down():
    ran, done, _ = turn("Cancel it", ORDERS, ["unknown-ids"], GUESS, READS, GUESS, DONE)
    assert (ran, len(done)) == ([("cancel_order", "12345")], 1)


def test_a_tool_that_changes_something_is_never_suggested():
    script = GUESS, CHANGES, {"template": "{toolOutput}"}
    assert turn("Cancel it", ORDERS, ["unknown-ids"], *script)[2].endswith("ask the user.")


@pytest.mark.parametrize(
    ("prompt", "value"),
    [("cancel a-17", "A17"), ("Cancel Apollo!", "apollo"), ("取消订单A17吧", "A17"), ("#12", "12")],
)
def test_an_id_that_the_user_gave_passes(prompt, value):
    script = calls("cancel_order", order_id=value), DONE
    assert turn(prompt, ORDERS, ["unknown-ids"], *script)[:2] == ([("cancel_order", value)], [])


HOME = [temperature, heat]
READ, HEAT = calls("temperature"), calls("heat")


@pytest.mark.parametrize(
    ("script", "ran", "actions"),
    [
        ([HEAT, CHANGES, IF, READS, READ, HEAT, MET], 2, ["handedBack"]),
        ([together(READ, HEAT), READS, CHANGES, IF, HEAT, MET], 2, ["putOff"]),
        ([READ, READS, HEAT, CHANGES, IF, NOT_MET], 1, ["handedBack"]),
        ([READ, READS, {"text": "It is cold."}, IF, MET, HEAT, CHANGES], 2, ["handedBack"]),
        ([together(READ, HEAT), READS, CHANGES, NO_IF], 2, []),
    ],
)
def test_an_action_waits_for_its_condition(script, ran, actions):
    assert turn(COLD, HOME, ["conditions"], *script, DONE) == (
        [("temperature",), ("heat",)][:ran],
        [("conditions", action) for action in actions],
        "Done.",
    )


def test_a_call_that_only_repeats_is_questioned_and_in_the_end_fails():
    script = [*[READ] * 4, DONE]
    ran, done, _ = turn("Watch it", HOME, ["repeats"], *script, max_tool_rounds=9)
    assert (len(ran), done) == (3, [("repeats", "handedBack")])
    with pytest.raises(OamError, match="temperature has returned the same 32 times"):
        turn("Watch it", HOME, ["repeats"], *[READ] * 99, max_tool_rounds=99, max_tool_calls=99)


def test_polling_passes_while_the_result_changes():
    readings = iter(range(99))

    def temperature():
        return next(readings)

    script = [*[READ] * 6, DONE]
    ran, done, _ = turn("Watch it", [temperature], ["repeats"], *script, max_tool_rounds=9)
    assert (len(ran), done) == (6, [])


def test_calls_past_the_first_are_put_off_where_only_one_is_allowed():
    outcome = turn("Go", HOME, [], together(READ, HEAT), DONE, parallel_tool_calls=False)
    assert outcome[:2] == ([("temperature",)], [("one-call", "putOff")])


def test_a_local_model_has_guards_without_being_asked():
    with model_that_replies(*[tagged(("temperature", {}))] * 4, "Done.") as model:
        outcome = Agent(tools=HOME, model=model, max_tool_rounds=9).respond_sync("Watch it")
    assert [step.interventions[0].guard for step in outcome.steps if step.interventions] == [
        "repeats"
    ]


SHOP = [
    tool("find_order", properties={"item": {"type": "string"}}),
    tool("cancel_order", properties={"order_id": {"type": "string"}}),
]


def test_the_command_line_shows_what_a_guard_did(oam):
    flags = "--tools", oam.write("tools.json", SHOP), "--guards", "unknown-ids"
    run = oam("respond", "-v", "--events", *flags, "Cancel it", script=[GUESS, READS, FIND])
    assert (run.exit_code, run.events[-1]["calls"][0]["name"]) == (10, "find_order")
    assert run.events[1]["intervention"]["calls"][0]["arguments"] == {"order_id": "12345"}
    assert '! guard unknown-ids handedBack: The order_id "12345"' in run.stderr
    refused = oam("respond", "--guards", "idz", "Hi", script=[])
    assert (refused.exit_code, "'idz' is no guard" in refused.stderr) == (2, True)


@pytest.mark.parametrize("stream", [False, True])
def test_the_server_shows_what_a_guard_did(serve, stream):
    server = serve([GUESS, READS, FIND], guards=("unknown-ids",))
    response = server.chat(tools=SHOP, stream=stream)
    assert "find_order" in response.text
    assert "12345" not in response.text
    shown = response.text if stream else json.dumps(response.headers["X-OAM-Guards"])
    assert "guard unknown-ids handedBack" in shown
