"""What a model wrote is delivered as written, or not at all."""

import pytest
from support.fake_engine import model_that_replies, model_that_writes, tagged

from oam import Agent, OamError, ScriptedModel, Text, Tool

TEXT = {"type": "string"}


def tool(name, required, **optional):
    return Tool(name, "Does it.", {"properties": required | optional, "required": [*required]})


def made(outcome):
    return [(call.name, call.arguments) for call in outcome.calls]


def ran(outcome):
    return [record.call.name for record in outcome.tool_calls]


DELETE = tool("delete", {"folder": TEXT}, dry_run={"type": "boolean"})
REFUND = tool("refund", {"order": TEXT}, amount={"type": "number"})
FLIP = tool("flip", {})
SHOW = tool("show_project", {"project_id": TEXT})
CREATE = Tool("create_project", "Gives a project id.", {"properties": {"name": TEXT}})
STORE = tool(
    "store",
    {},
    number={"type": "integer"},
    text=TEXT,
    fixed={"type": "string", "minLength": 128, "maxLength": 128},
    grid={"type": "array", "items": {"type": "array", "items": {"type": "integer"}}},
)


@pytest.mark.parametrize(
    ("prompt", "calls"),
    [
        ("Simulate deleting the folder logs", [("delete", {"folder": "logs", "dry_run": True})]),
        ("Refund twenty-five dollars on order A17", [("refund", {"order": "A17", "amount": 25})]),
        ("Flip a couple of coins", [("flip", {}), ("flip", {})]),
        ("Show me project apollo", [("show_project", {"project_id": "apollo"})]),
        ("Copy it", [("store", {"number": int("123456789012345678901234567890123456789")})]),
        ("Sixty-four zeros", [("store", {"text": "0" * 64})]),
        ("An empty board", [("store", {"text": "| . | . | . |\n" * 20})]),
        ("An empty board", [("store", {"grid": [[0] * 9] * 9})]),
        ("Pad it", [("store", {"fixed": "0" * 128})]),
    ],
)
def test_calls_arrive_whole(prompt, calls):
    with model_that_writes(tagged(*calls)) as model:
        tools = [DELETE, REFUND, FLIP, SHOW, CREATE, STORE]
        agent = Agent(tools=tools, model=model, guards=["repeats", "unknown-ids"])
        assert made(agent.respond_sync(prompt)) == calls


def test_a_long_integer_reaches_a_client_and_a_command_whole(oam, serve):
    number = 123456789012345678901234567890123456789
    with model_that_writes(tagged(("store", {"number": number}))) as model:
        reply = serve(model).chat(tools=[STORE.definition]).json()
    (call,) = reply["choices"][0]["message"]["tool_calls"]
    assert call["function"]["arguments"] == f'{{"number":{number}}}'
    tools = oam.write("tools.json", [STORE.definition | {"x-oam": {"command": ["cat"]}}])
    script = [{"toolCalls": [{"name": "store", "arguments": {"number": number}}]}]
    run = oam("respond", "--tools", tools, "Go", script=[*script, {"template": "{toolOutput}"}])
    assert run.stdout == f'{{"number":{number}}}\n'


@pytest.mark.parametrize("choice", ["auto", "required"])
def test_a_tool_can_be_polled(choice):
    def job_status(job: str):
        return "running"

    def delete_job(job: str):
        raise AssertionError("nobody asked")

    poll = tagged(("job_status", {"job": "J7"}))
    with model_that_replies(poll, poll, poll, "Still running.") as model:
        agent = Agent(tools=[job_status, delete_job], model=model, temperature=0)
        outcome = agent.respond_sync("Wait for J7", tool_choice=choice)
    assert (ran(outcome), outcome.text) == (["job_status"] * 3, "Still running.")


def test_a_forced_call_after_a_result_may_be_the_same_again(serve):
    tools = [tool(name, {"job": TEXT}).definition for name in ("job_status", "delete_job")]
    function = {"name": "job_status", "arguments": '{"job":"J7"}'}
    messages = [
        {"role": "user", "content": "Wait for J7"},
        {
            "role": "assistant",
            "tool_calls": [{"id": "a", "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": "a", "content": "running"},
    ]
    with model_that_writes(tagged(("job_status", {"job": "J7"}))) as model:
        reply = serve(model).chat(messages, tools=tools, tool_choice="required").json()
    assert reply["choices"][0]["message"]["tool_calls"][0]["function"] == function


def test_no_tool_is_pushed_because_the_request_names_it():
    def show_order(order_id: str):
        return {"order_id": order_id, "state": "open"}

    def cancel_order(order_id: str):
        raise AssertionError("the user said not to")

    with model_that_replies(tagged(("show_order", {"order_id": "A17"})), "It is open.") as model:
        agent = Agent(tools=[show_order, cancel_order], model=model, temperature=0)
        outcome = agent.respond_sync("Show order A17. Do not cancel it.")
    assert (ran(outcome), outcome.text) == (["show_order"], "It is open.")


@pytest.mark.parametrize(
    "answer", ["<b>Hi</b>", "<tool>", "    return 1\n", "\n\nx ", "Use <think> and </think>."]
)
@pytest.mark.parametrize("rounds", [1, 2])
def test_an_answer_after_a_result_keeps_its_first_and_last_characters(answer, rounds):
    def flip():
        return "heads"

    with model_that_replies(tagged(("flip", {})), answer) as model:
        agent = Agent(tools=[flip], model=model, temperature=0, max_tool_rounds=rounds)
        assert agent.respond_sync("Go").text == answer


@pytest.mark.parametrize("words", ["One moment.", "One moment. <", ""])
def test_a_call_may_follow_a_sentence(words):
    with model_that_writes(f"{words}\n{tagged(('flip', {}))}") as model:
        *events, outcome = Agent(tools=[FLIP], model=model).stream("Go", temperature=0)
    assert (made(outcome), outcome.text) == ([("flip", {})], words)
    assert "".join(event.delta for event in events if isinstance(event, Text)) == words


def test_a_call_that_never_ends_fails_as_cut_off():
    with (
        model_that_writes(tagged(("store", {"text": "0" * 1500}))) as model,
        pytest.raises(OamError, match=r"a tool call was cut off .* would never have ended"),
    ):
        Agent(tools=[STORE], model=model).respond_sync("Some zeros")


def test_usage_counts_an_answer_that_was_discarded():
    def usage(*answers):
        model = ScriptedModel([{"json": answer} for answer in answers])
        return Agent(model=model).respond_sync("Count", schema=int).usage

    assert usage("many", 4).output_tokens > usage(4).output_tokens
