"""The tool loop, through the library."""

import asyncio
import threading

import pytest
from support.command import calls, tool

from oam import Agent, ModelStep, OamError, ScriptedModel, Text, ToolCallCompleted, ToolCallStarted

DONE = {"text": "Done."}


def lamp():
    """Light the lamp."""
    return "lit"


def door(side: str):
    """Open a door."""
    return f"{side} is open"


def agent_of(*steps, **options):
    return Agent(tools=[lamp, door], model=ScriptedModel(list(steps)), **options)


def steering(outcome):
    return [(step.tool_calling_mode, *step.enabled_tools) for step in outcome.steps]


ALLOWED, OFF = ("allowed", "lamp", "door"), ("disallowed",)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [ALLOWED, ALLOWED]),
        ({"tool_choice": "required"}, [("required", "lamp", "door"), ALLOWED]),
        ({"tool_choice": "any"}, [("required", "lamp", "door"), ALLOWED]),
        ({"tool_choice": "explicit"}, [("required", "lamp", "door"), ALLOWED]),
        ({"tool_choice": "lamp"}, [("required", "lamp"), ALLOWED]),
        ({"max_tool_rounds": 1}, [ALLOWED, OFF]),
        ({"max_tool_calls": 1}, [ALLOWED, OFF]),
    ],
)
def test_forcing_binds_the_first_step_and_budgets_end_the_calls(options, expected):
    outcome = agent_of(calls("lamp"), DONE).respond_sync("Go", **options)
    assert steering(outcome) == expected
    assert [record.output for record in outcome.tool_calls] == ["lit"]


@pytest.mark.parametrize("options", [{"tool_choice": "none"}, {"max_tool_rounds": 0}])
def test_a_call_never_runs_while_tools_are_off(options):
    outcome = agent_of(calls("lamp"), DONE, **options).respond_sync("Go")
    assert steering(outcome) == [OFF, OFF]
    assert outcome.tool_calls[0].is_error


def test_a_model_that_only_calls_cannot_loop():
    agent = Agent(tools=[lamp], model=ScriptedModel({"fallback": calls("lamp")}))
    with pytest.raises(OamError, match="goes on calling"):
        agent.respond_sync("Go")


def test_declining_costs_a_round_and_shows_nowhere():
    agent = agent_of(calls("respond_directly"), DONE, tool_choice="explicit")
    *events, outcome = agent.stream("Hello")
    assert steering(outcome) == [("required", "lamp", "door"), OFF]
    assert outcome.steps[1].completed_tool_rounds == 1
    assert "respond_directly" not in repr((events, outcome, agent.conversation))


def test_explicit_needs_no_tools():
    outcome = Agent(model=ScriptedModel([DONE])).respond_sync("Hi", tool_choice="explicit")
    assert steering(outcome) == [OFF]


def test_a_call_past_the_budget_gets_an_error_and_never_starts():
    *events, outcome = agent_of(calls("lamp", "lamp"), DONE, max_tool_calls=1).stream("Go")
    assert sum(isinstance(event, ToolCallStarted) for event in events) == 1
    assert sorted(record.is_error for record in outcome.tool_calls) == [False, True]


@pytest.mark.parametrize(
    ("step", "complaint"),
    [
        (calls("door", side=7), "Error: invalid arguments: $.side"),
        (calls("door"), '"side" is a required property'),
        (calls("window"), "no tool named 'window'"),
    ],
)
def test_an_invalid_call_never_runs_and_the_model_hears_why(step, complaint):
    *events, outcome = agent_of(step, {"template": "{toolOutput}"}).stream("Go")
    assert complaint in outcome.text
    assert not any(isinstance(event, ToolCallStarted) for event in events)


def test_records_are_in_completion_order_and_outputs_in_call_order():
    second_is_done = asyncio.Event()

    async def first():
        await second_is_done.wait()
        await asyncio.sleep(0.01)
        return 1

    async def second():
        second_is_done.set()
        return 2

    model = ScriptedModel([calls("first", "second"), {"template": "{toolOutputs}"}])
    outcome = Agent(tools=[first, second], model=model).respond_sync("Go")
    assert ([record.output for record in outcome.tool_calls], outcome.text) == ([2, 1], "1\n2")


def test_tools_and_then_a_schema():
    outcome = agent_of(calls("lamp"), {"json": [True]}).respond_sync("Go", schema=list[bool])
    assert (outcome.value, len(outcome.tool_calls)) == ([True], 1)


@pytest.mark.parametrize(
    "failure", [{"error": "generation_failed"}, {"error": "rate_limited"}, {"json": "no"}]
)
def test_a_failed_attempt_is_tried_once_more(failure):
    outcome = agent_of(failure, {"json": 4}).respond_sync("Go", schema=int)
    assert (outcome.value, [step.index for step in outcome.steps]) == (4, [0, 0])
    with pytest.raises(OamError):
        agent_of(failure, failure, {"json": 4}).respond_sync("Go", schema=int)


@pytest.mark.parametrize(
    "steps", [[{"error": "refusal"}], [calls("lamp"), {"error": "generation_failed"}]]
)
def test_no_retry_after_a_refusal_or_a_tool_and_the_turn_is_rolled_back(steps):
    agent = agent_of(*steps, DONE)
    with pytest.raises(OamError) as failure:
        agent.respond_sync("Go")
    assert (failure.value.code, agent.conversation.history) == (steps[-1]["error"], ())


def test_a_retry_replaces_the_text_that_was_streamed():
    class Flaky(ScriptedModel):
        has_failed = False

        async def step(self, step):
            async for item in super().step(step):
                yield item
                if not self.has_failed:
                    self.has_failed = True
                    raise OamError("generation_failed", "lost the thread")

    model = Flaky([{"text": "Wrong start"}, {"text": "Right.", "chunks": 1}])
    texts = [event for event in Agent(model=model).stream("Go") if isinstance(event, Text)]
    assert texts == [Text("Wron", "Wron"), Text("Right.", "Right.", is_reset=True)]


def test_whole_turns_are_hidden_oldest_first_and_kept():
    class Narrow(ScriptedModel):
        async def fits(self, step, limit_tokens):
            assert limit_tokens == 8192 - 1024
            return len(step.entries) <= 6

    model = Narrow([calls("lamp"), DONE, DONE, DONE, DONE, DONE])
    agent = Agent(tools=[lamp], model=model)
    hidden = [agent.respond_sync(f"Turn {n}").steps[-1].trimmed_entries for n in range(5)]
    assert hidden == [0, 0, 4, 4, 6]
    assert len(agent.conversation.history) == 12


def test_cancelling_stops_the_tool_and_rolls_back():
    async def scenario():
        started, stopped = asyncio.Event(), asyncio.Event()

        async def slow():
            started.set()
            try:
                await asyncio.sleep(600)
            finally:
                stopped.set()

        agent = Agent(tools=[slow], model=ScriptedModel([calls("slow"), DONE]))
        turn = asyncio.create_task(agent.respond("Go"))
        await started.wait()
        with pytest.raises(OamError, match="middle of a turn"):
            await agent.respond("At the same time")
        turn.cancel()
        await asyncio.wait([turn])
        assert stopped.is_set()
        assert agent.conversation.history == ()
        assert (await agent.respond("Again")).text == "Done."

    asyncio.run(scenario())


def test_leaving_a_stream_early_frees_the_agent():
    agent = agent_of({"text": "Never heard", "delayMs": 600_000})
    for event in agent.stream("Go"):
        assert isinstance(event, ModelStep)
        break
    assert agent.conversation.history == ()
    agent.model = ScriptedModel([DONE])
    assert agent.respond_sync("Go").text == "Done."


def test_a_paused_turn_survives_a_failed_resume_and_a_save(tmp_path):
    model = ScriptedModel(
        [calls("ask", "lamp"), {"error": "refusal"}, {"template": "{toolOutputs}"}]
    )
    agent = Agent(tools=[tool("ask"), lamp], model=model)
    (call,) = agent.respond_sync("Go").calls
    with pytest.raises(OamError, match="refusal"):
        agent.resume_sync({call.id: "first try"})
    agent.save(tmp_path / "chat.json")
    later = Agent(model=model, history=tmp_path / "chat.json")
    first, *_, outcome = later.stream_resume({call.id: KeyError("gone")})
    assert isinstance(first, ToolCallCompleted)
    assert outcome.text == "Error: KeyError: 'gone'\nlit"


def test_forcing_lasts_until_a_call_is_valid():
    outcome = agent_of(calls("door"), calls("door", side="a"), DONE).respond_sync(
        "Go", tool_choice="door"
    )
    assert steering(outcome) == [("required", "door"), ("required", "door"), ALLOWED]


def test_a_whole_round_of_blocking_functions_runs_together():
    barrier = threading.Barrier(12, timeout=30)

    def meet():
        return barrier.wait()

    outcome = Agent(tools=[meet], model=ScriptedModel([calls(*["meet"] * 12), DONE])).respond_sync(
        "Go"
    )
    assert sorted(record.output for record in outcome.tool_calls) == list(range(12))
