"""A prompt is rendered and tokenized once for each step, however often it is measured."""

import asyncio

import pytest
from support.command import tool
from support.fake_engine import model_that_replies, model_that_writes, tagged
from support.server import CHAT

from oam import Agent, function_tool
from oam.core.transcript import Prompt
from oam.families.prompt import PromptWriter
from oam.families.step import Objection, Step
from oam.schema.schema import Schema

TALK = [{"role": role, "content": "Hi"} for role in ("user", "assistant", "user")]
TOOLS = [tool("gate"), tool("lamp")]


@pytest.fixture
def written(monkeypatch):
    steps, text = [], PromptWriter.text
    monkeypatch.setattr(PromptWriter, "text", lambda self, s: steps.append(s) or text(self, s))
    return steps


@pytest.mark.parametrize(
    ("path", "fields"),
    [
        (CHAT, {}),
        (CHAT, {"tools": TOOLS, "tool_choice": "required", "parallel_tool_calls": False}),
        (CHAT, {"tools": TOOLS, "x_context_strategy": "newest-first"}),
        ("/v1/responses", {"input": TALK, "stream": True}),
        ("/v1/messages", {"tools": [{"name": "gate"}, {"name": "lamp"}]}),
    ],
)
def test_a_request(serve, written, path, fields):
    with model_that_writes("Yes.") as model:
        server = serve(model)
        written.clear()  # of the warm-up
        response = server.post(path, messages=TALK, temperature=0, **fields)
    assert (response.status_code, len(written)) == (200, 1)


def test_turns_with_history_and_results_that_might_be_cut(written):
    def gate():
        """Open it."""

    tools = [function_tool(gate), tool("lamp")]
    tools[0].output_may_be_cut = True
    with model_that_replies("Yes.", tagged(("gate", {})), "Open.") as model:
        agent = Agent(tools=tools, model=model, temperature=0)
        outcomes = [agent.respond_sync(prompt) for prompt in ("Hi", "Open it")]
    assert ([len(outcome.steps) for outcome in outcomes], len(written)) == ([1, 2], 3)


@pytest.mark.parametrize(
    "change",
    [
        {"instructions": "Be brief."},
        {"schema": Schema({"type": "integer"})},
        {"rejection": "Too long."},
        {"objections": (Objection("repeats", "Not again.", "either"),)},
    ],
)
def test_a_step_that_differs_gets_a_prompt_of_its_own(change):
    entries = [Prompt("Hi")]
    with model_that_writes("Yes.") as model:
        plain = asyncio.run(model.count_tokens(Step(entries=entries)))
        assert asyncio.run(model.count_tokens(Step(entries=entries, **change))) > plain
