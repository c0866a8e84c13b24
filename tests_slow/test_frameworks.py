"""A full tool loop with each framework, on the scripted model and on real weights."""

import asyncio
import json
import os
import subprocess
from pathlib import Path

import agents
import ollama
import openai
import pydantic_ai
import pytest
from langchain.agents import create_agent
from langchain_ollama import ChatOllama, OllamaEmbeddings, OllamaLLM
from langchain_openai import ChatOpenAI, OpenAI, OpenAIEmbeddings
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
    command = ["node", ROOT / ".cache/frameworks/node/vercel.mjs", url, api, QUESTION]
    result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert (result["cities"], "sleet" in result["text"].lower()) == (["Oslo"], True)


def test_ollamas_python_client(url, get_weather):
    client = ollama.Client(url.removesuffix("/v1"))
    messages = [{"role": "user", "content": QUESTION}]
    messages.append(client.chat("system", messages, tools=[get_weather]).message)
    for call in messages[-1].tool_calls:
        result = get_weather(**call.function.arguments)
        messages.append({"role": "tool", "tool_name": call.function.name, "content": result})
    parts = [*client.chat("system", messages, tools=[get_weather], stream=True)]
    assert "sleet" in "".join(part.message.content for part in parts).lower()
    assert (parts[-1].done_reason, parts[-1].eval_duration > 0) == ("stop", True)

    assert len(client.embed("all-minilm", ["tea", "coffee"]).embeddings) == 2
    assert len(client.embeddings("all-minilm", "tea").embedding) == 384
    assert client.list().models[0].model == "system"
    assert "tools" in client.show("system").capabilities
    assert client.show("all-minilm").modelinfo["bert.embedding_length"] == 384
    assert "bert" in [model.details.family for model in client.ps().models]
    with pytest.raises(ollama.ResponseError, match=r"^The model 'absent'.*404"):
        client.generate("absent", "Hi")


def test_ollamas_javascript_client(url):
    script = ROOT / ".cache/frameworks/node/ollama.mjs"
    command = ["node", script, url.removesuffix("/v1"), QUESTION]
    result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
    assert (result["cities"], "sleet" in result["text"].lower()) == (["Oslo"], True)
    assert (result["width"], result["names"][0]) == (384, "system")


def test_langchain_for_ollama(url, get_weather):
    model = ChatOllama(
        model="system", base_url=url.removesuffix("/v1"), validate_model_on_init=True
    )
    result = create_agent(model, [get_weather]).invoke({"messages": [("user", QUESTION)]})
    assert "sleet" in result["messages"][-1].text.lower()


@pytest.fixture
def echoing(tmp_path):
    (tmp_path / "script.json").write_text(json.dumps({"fallback": {"template": "{prompt}"}}))
    yield from serve(OAM_SCRIPT=str(tmp_path / "script.json"))


def test_langchains_completions_schemas_and_embeddings(echoing):
    native = {"base_url": echoing.removesuffix("/v1"), "model": "system"}
    usual = {"base_url": echoing, "model": "system", "api_key": "unused"}
    assert OllamaLLM(**native).batch(["a", "b"]) == OpenAI(**usual).batch(["a", "b"]) == ["a", "b"]
    schema = {"title": "Size", "type": "object", "properties": {"size": {"type": "integer"}}}
    assert ChatOllama(**native).with_structured_output(schema).invoke('{"size": 3}') == {"size": 3}
    first = OllamaEmbeddings(**native).embed_query("tea")
    second = OpenAIEmbeddings(**usual, check_embedding_ctx_length=False).embed_query("tea")
    assert first == pytest.approx(second, abs=1e-6)
