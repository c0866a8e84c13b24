"""The library across forks, inside its own tools, and with one model for several agents."""

import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from support.command import calls
from support.mcp_servers import canned, listing

from oam import Agent, McpTools, OamError, ScriptedModel, open_model
from oam.engine.llama.weights import Weights

FORKING = """
import multiprocessing, sys
from oam import Agent, McpTools, OamError, ScriptedModel

def plain():
    return "plain"

def calling(name):
    steps = [{"toolCalls": [{"name": name}]}, {"template": "{toolOutput}"}]
    return Agent(tools=[plain, *mcp], model=ScriptedModel(steps)).respond_sync("Go").text[:5]

def turn(kind):
    try:
        if kind in ("plain", "echo"):
            return calling(kind)
        agent = local if kind == "inherited" else Agent(model=sys.argv[2])
        return type(agent.respond_sync("Hi", max_tokens=1)).__name__
    except OamError as error:
        return error.message

kinds = ["plain", "echo", "inherited", "fresh"]
with McpTools(sys.argv[1]) as mcp:
    local = Agent(model=sys.argv[2])
    before = [*map(turn, kinds)]
    with multiprocessing.get_context("fork").Pool(1) as pool:
        print(*pool.map_async(turn, kinds).get(60), sep="\\n")
    assert [*map(turn, kinds)] == before
"""


def test_after_a_fork_a_turn_works_or_names_the_cure(tmp_path, smol_path):
    command = [sys.executable, "-c", FORKING, canned(listing("echo")), smol_path]
    plain, mcp, *local = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()
    assert plain == "plain"
    assert "make the McpTools in the child" in mcp
    assert ["get_context('spawn')" in line for line in local] == [True, True]


def test_an_async_tool_that_would_wait_for_its_own_loop_is_told_to_await():
    def inner():
        return Agent(model=ScriptedModel([{"text": "Inner."}]))

    async def blocks():
        return inner().respond_sync("Hi").text

    async def awaits():
        with McpTools(canned({})):
            return (await inner().respond("Hi")).text

    def plain():
        return inner().respond_sync("Hi").text

    model = ScriptedModel([calls("blocks", "awaits", "plain"), {"template": "{toolOutputs}"}])
    outcome = Agent(tools=[blocks, awaits, plain], model=model).respond_sync("Go")
    refused, *answered = outcome.text.splitlines()
    assert "await agent.respond" in refused
    assert answered == ["Inner.", "Inner."]


def test_a_model_stays_until_its_last_agent_has_closed_it(smol_path):
    first, second = (Agent(model=open_model(smol_path, context_size=128)) for _ in range(2))
    shared = first.model.local
    assert second.model.local is shared
    first.model.close()
    first.model.close()
    assert second.respond_sync("Hi", max_tokens=1).usage.output_tokens == 1
    second.model.close()
    for model in (first.model, shared):
        with pytest.raises(OamError, match="has been closed"):
            Agent(model=model).respond_sync("Hi")


def test_a_model_may_close_while_a_cancelled_turn_is_still_being_tokenized(smol_path):
    weights, text = Weights(smol_path, vocabulary_only=True), b"a word or two, " * 20_000
    expected, has_begun, outcomes = weights.tokenize(text), threading.Event(), []

    def tokenize_until_refused():
        has_begun.set()
        while True:
            outcomes.append(weights.tokenize(text) == expected)

    with ThreadPoolExecutor() as pool:
        reader = pool.submit(tokenize_until_refused)
        has_begun.wait()
        time.sleep(0.02)
        weights.close()
        with pytest.raises(OamError, match="has been closed"):
            reader.result()
    assert all(outcomes)
