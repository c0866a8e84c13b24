"""The guards on what a model proposes, on a script that also answers their questions."""

import json
from datetime import date, timedelta

import pytest
from support.command import calls, tool
from support.downloads import llama_cpp_file
from support.fake_engine import model_that_replies, tagged, vocabulary

from oam import Agent, GuardIntervened, OamError, Paused, ScriptedModel, Text
from oam.agent.guards.asides import Reply
from oam.core.calls import ToolCall
from oam.core.events import TokenScore
from oam.core.transcript import Calls, Output, Prompt
from oam.families.format import learn_format
from oam.families.prompt import PromptWriter
from oam.families.step import Objection, Step

READS, CHANGES, IF, NO_IF = ({"text": text} for text in ("Reads", "Changes", "if", "None"))
MET = {"text": "Condition: under 18. Found: 16. Met: Yes"}
NOT_MET = {"text": "Condition: under 18. Found: 19. Met: No"}
ACTION, QUESTION = {"text": "Action"}, {"text": "Question"}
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


def reasons(prompt, tools, guards, *script):
    outcome = Agent(tools=tools, model=ScriptedModel(list(script)), guards=guards).respond_sync(
        prompt
    )
    return [each.reason for step in outcome.steps for each in step.interventions]


def test_a_made_up_id_is_handed_back_with_the_tool_that_returns_it():
    assert reasons("Cancel my kettle", ORDERS, ["unknown-ids"], GUESS, READS, DONE) == [
        "The order_id for cancel_order is not known yet. Call find_order first to find it."
    ]


@pytest.mark.parametrize("template", ["HuggingFaceTB-SmolLM3-3B", "Qwen-Qwen2.5-7B-Instruct"])
@pytest.mark.parametrize("rounds", [0, 1])
def test_the_model_reads_each_reason_last(template, rounds):
    round_ = [Calls((ToolCall("1", "heat", {}),)), Output("1", "heat", "RESULT")]
    objections = Objection("a", "FIRST.", "call"), Objection("b", "SECOND.", "answer")
    step = Step(entries=[Prompt("Go"), *round_ * rounds], objections=objections)
    words = vocabulary()
    format_ = learn_format(llama_cpp_file(f"{template}.jinja").read_text(), words)
    before, _, after = PromptWriter(format_, words, "json").text(step).partition("FIRST. SECOND.")
    assert ("RESULT" if rounds else "Go") in before
    assert after.count("<|im_start|>") == 1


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
    (reason,) = reasons("Cancel it", ORDERS, ["unknown-ids"], GUESS, CHANGES, DONE)
    assert reason.endswith("ask for it.")


@pytest.mark.parametrize("value", ["your_item", "<item>", "SKU-1234", "ann@example.com"])
def test_a_placeholder_code_or_address_counts_as_made_up(value):
    script = calls("find_order", item=value), READS, READ, DONE
    ran, *_ = turn("Find it", [find_order, temperature], ["unknown-ids"], *script)
    assert ran == [("temperature",)]


@pytest.mark.parametrize(
    ("about", "is_handed_back"),
    [
        ({"description": "Order id, such as B-12."}, True),
        ({"description": "B-12 is the weekly order, and B-13 the monthly."}, False),
        ({"description": "Order id, B-12 if not given.", "default": "B-12"}, False),
    ],
)
def test_the_example_in_a_description_is_no_known_id(about, is_handed_back):
    cancel = tool("cancel_order", properties={"order_id": {"type": "string"} | about})
    script = [calls("cancel_order", order_id="B-12"), READS, DONE]
    agent = Agent(tools=[find_order, cancel], model=ScriptedModel(script), guards=["unknown-ids"])
    assert isinstance(agent.respond_sync("Cancel my kettle"), Paused) != is_handed_back


def test_a_name_in_place_of_an_id_is_looked_up_before_an_action_only():
    by_name = calls("cancel_order", order_id="kettle")
    script = by_name, CHANGES, READS, FIND, CANCEL, DONE
    assert turn("Cancel my Kettle!", ORDERS, ["unknown-ids"], *script)[0] == CHAIN
    outcome = turn("Show my kettle", ORDERS, ["unknown-ids"], by_name, READS, DONE)
    assert outcome[:2] == ([("cancel_order", "kettle")], [])


@pytest.mark.parametrize(
    ("prompt", "value"),
    [("cancel a-17", "A17"), ("取消订单A17吧", "A17"), ("#12", "12")],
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
        ([READ, READS, {"text": "It is cold."}, CHANGES, IF, MET, HEAT], 2, ["handedBack"]),
        ([together(READ, HEAT), READS, CHANGES, NO_IF], 2, []),
    ],
)
def test_an_action_waits_for_its_condition(script, ran, actions):
    assert turn(COLD, HOME, ["conditions"], *script, DONE) == (
        [("temperature",), ("heat",)][:ran],
        [("conditions", action) for action in actions],
        "Done.",
    )


@pytest.mark.parametrize(
    ("replies", "ran"),
    [([ACTION, NO_IF, CANCEL, DONE], 2), ([ACTION, IF], 1), ([QUESTION], 1)],
)
def test_an_answer_that_leaves_the_action_undone_is_handed_back(replies, ran):
    script = FIND, DONE, READS, CHANGES, *replies
    assert turn("Cancel my kettle", ORDERS, ["unfinished"], *script)[0] == CHAIN[:ran]


@pytest.mark.parametrize(("reply", "ran"), [(QUESTION, []), (ACTION, [("heat",)])])
def test_an_action_in_reply_to_a_question_is_handed_back(reply, ran):
    assert turn("Is it cold?", HOME, ["unasked"], HEAT, CHANGES, reply, DONE)[0] == ran


def reboot(host: str, hard: bool = False, delay: int = 0):
    """Restart a host."""
    return "ok"


@pytest.mark.parametrize(
    ("prompt", "options", "replies", "kept"),
    [
        ("restart db", {"hard": True}, [{"text": "No"}, calls("reboot", host="db")], ()),
        ("pull the plug on db", {"hard": True}, [{"text": "Yes"}], (True,)),
        ("hard restart db in 30", {"hard": True, "delay": 30}, [], (True, 30)),
        ("restart db", {"hard": False, "delay": 0}, [], (False, 0)),
    ],
)
def test_an_option_that_nobody_asked_for_is_handed_back(prompt, options, replies, kept):
    script = calls("reboot", host="db", **options), *replies, DONE
    assert turn(prompt, [reboot], ["unstated-options"], *script)[0] == [("reboot", "db", *kept)]


def test_each_guard_objects_once_to_a_step():
    guess = calls("cancel_order", order_id="12345")
    script = guess, CHANGES, QUESTION, guess, READS, guess, DONE
    ran, done, _ = turn("Is it there?", ORDERS, ["unknown-ids", "unasked"], *script)
    assert (len(ran), [guard for guard, _ in done]) == (1, ["unasked", "unknown-ids"])


@pytest.mark.parametrize(("logprob", "odds"), [(-0.5, 0.4), (-3.1, 3)])
def test_a_replys_odds_come_from_its_scores(logprob, odds):
    scores = TokenScore(b"if", -0.1), TokenScore(b" None", logprob), TokenScore(b"x", -9)
    assert Reply("if", scores).log_odds("if", "None") == pytest.approx(odds)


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
    assert "! guard unknown-ids handedBack: The order_id for cancel_order" in run.stderr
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


def free_rooms(day: str):
    """List the free rooms."""
    return "none"


def rooms(prompt, *script, instructions="Today is Monday, 30 March 2026."):
    return turn(prompt, [free_rooms], ["dates"], *script, DONE, instructions=instructions)[:2]


TODAY_IS = {"text": "2026-03-30"}


def test_todays_date_for_another_day_is_written_again_from_a_calendar():
    wrong, right = calls("free_rooms", day="2026-03-30"), calls("free_rooms", day="2026-04-03")
    assert rooms("was ist Freitag frei?", wrong, TODAY_IS, right) == (
        [("free_rooms", "2026-04-03")],
        [("dates", "handedBack")],
    )


@pytest.mark.parametrize(
    ("prompt", "day", "asked"),
    [
        ("rooms on the 2nd?", "2026-04-02", []),
        ("rooms on 02.04.?", "2026-04-02", []),
        ("rooms on Friday?", "2026-04-03", [TODAY_IS]),
        ("rooms at Christmas?", "2026-12-25", [TODAY_IS]),
        ("rooms tomorrow?", "2026-03-31", [{"text": "I cannot say"}]),
        ("rooms tomorrow?", "2026-13-45", []),
    ],
)
def test_other_dates_pass(prompt, day, asked):
    assert rooms(prompt, calls("free_rooms", day=day), *asked) == ([("free_rooms", day)], [])


def test_without_a_stated_date_the_calendar_follows_the_clock():
    call = calls("free_rooms", day=str(date.today()))
    (reason,) = reasons("rooms tomorrow?", [free_rooms], ["dates"], call, call, DONE)
    tomorrow = date.today() + timedelta(1)
    assert f"Tomorrow: {tomorrow:%A} {tomorrow}." in reason
