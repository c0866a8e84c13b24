"""A full tool loop with each framework, on the scripted model and on real weights."""

import asyncio
import json
import os
import subprocess
from pathlib import Path

import agents
import openai
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
from pydantic_ai.providers.openai import OpenAIProvider

ROOT = Path(__file__).parents[1]
QUESTION = "What is the weather in Oslo?"
SCRIPT = [
    {"toolCalls": [{"name": "get_weather", "arguments": {"city": "Oslo"}}]},
    {"template": "In Oslo: {toolOutput}"},
]
REAL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"

agents.set_tracing_disabled(True)


def serve(*flags, **variables):
    command = [ROOT / ".venv/bin/oam", "serve", "--port", "0", *flags]
    with subprocess.Popen(
        command, env=os.environ | variables, stdout=subprocess.PIPE, text=True
    ) as process:
        yield process.stdout.readline().strip()
        process.terminate()


@pytest.fixture(scope="session")
def real():
    yield from serve("--model", REAL)


@pytest.fixture
def scripted(tmp_path):
    (tmp_path / "script.json").write_text(json.dumps(SCRIPT))
    yield from serve(OAM_SCRIPT=str(tmp_path / "script.json"))


@pytest.fixture(params=["scripted", "real"])
def url(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def get_weather():
    cities = []

    def get_weather(city: str) -> str:
        """Current weather for a city."""
        cities.append(city)
        return "sleet, 3 degrees"

    yield get_weather
    assert cities == ["Oslo"]


@pytest.mark.parametrize("responses", [False, True])
def test_langchain(url, get_weather, responses):
    model = ChatOpenAI(
        model="system", base_url=url, api_key="unused", streaming=True, use_responses_api=responses
    )
    result = create_agent(model, [get_weather]).invoke({"messages": [("user", QUESTION)]})
    assert "sleet" in result["messages"][-1].text.lower()


@pytest.mark.parametrize("kind", [OpenAIChatModel, OpenAIResponsesModel])
def test_pydantic_ai(url, get_weather, kind):
    model = kind("system", provider=OpenAIProvider(base_url=url, api_key="unused"))
    assert (
        "sleet" in pydantic_ai.Agent(model, tools=[get_weather]).run_sync(QUESTION).output.lower()
    )


@pytest.mark.parametrize("kind", [agents.OpenAIChatCompletionsModel, agents.OpenAIResponsesModel])
def test_openai_agents(url, get_weather, kind):
    async def streamed():
        async with openai.AsyncOpenAI(base_url=url, api_key="unused") as client:
            agent = agents.Agent(
                name="Forecaster",
                model=kind("system", client),
                tools=[agents.function_tool(get_weather)],
            )
            run = agents.Runner.run_streamed(agent, QUESTION)
            async for _ in run.stream_events():
                pass
            return run.final_output

    assert "sleet" in asyncio.run(streamed()).lower()


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_vercel_ai_sdk(url, api):
    command = ["node", ROOT / ".cache/frameworks/vercel/loop.mjs", url, api, QUESTION]
    result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert (result["cities"], "sleet" in result["text"].lower()) == (["Oslo"], True)
