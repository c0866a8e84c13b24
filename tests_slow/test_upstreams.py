"""Real servers as the model. SmolLM2's own template knows nothing of tools."""

import pytest
from support import peers
from support.command import tool
from support.downloads import conda_program, llama_cpp_file

from oam import Agent, Paused, Text, open_model

TOOLS = [
    tool("open_gate", properties={"side": {"enum": ["north", "south"]}}),
    tool("set_lamp", properties={"is_lit": {"type": "boolean"}}),
]
WINDOW = 2048


@pytest.fixture(scope="module", params=["llama-server", "llama-server with tools", "ollama"])
def url(request, smol_path):
    if request.param == "ollama":
        server = peers.ollama(smol_path, OLLAMA_CONTEXT_LENGTH=str(WINDOW))
    else:
        template = "--chat-template-file", llama_cpp_file("Qwen-Qwen2.5-7B-Instruct.jinja")
        flags = "--ctx-size", WINDOW, "--parallel", 1, *template * ("tools" in request.param)
        server = peers.llama_server(conda_program("llama.cpp", "llama-server"), smol_path, *flags)
    with server as (address, _):
        yield address


@pytest.fixture
def agent(url):
    return Agent(tools=TOOLS, model=url, temperature=0, max_tokens=80, max_tool_rounds=1)


@pytest.mark.parametrize("prompt", ["Open the north gate.", "Say hello, and use no tool."])
@pytest.mark.parametrize("choice", ["required", "set_lamp"])
def test_a_forced_choice_holds(agent, prompt, choice):
    paused = agent.respond_sync(prompt, tool_choice=choice)
    assert isinstance(paused, Paused)
    assert choice in ("required", *(call.name for call in paused.calls))
    assert agent.resume_sync({call.id: "done" for call in paused.calls}, max_tokens=12).text


def test_text_streams_and_is_counted(agent):
    *events, outcome = agent.stream("Name three rivers.", tool_choice="none", max_tokens=12)
    assert sum(isinstance(event, Text) for event in events) > 3
    assert 3 < outcome.usage.output_tokens <= 12


def test_a_schema_holds(agent):
    schema = {"properties": {"is_wet": {"type": "boolean"}}, "required": ["is_wet"]}
    outcome = agent.respond_sync("Is water wet?", schema=schema, tool_choice="none")
    assert isinstance(outcome.value["is_wet"], bool)


def test_the_window_is_known_and_an_overflow_is_an_error(oam, url):
    assert open_model(url).info.context_size == WINDOW
    assert oam("respond", "--model", url, stdin="A river flows. " * WINDOW).exit_code == 5


def test_oam_serve_adds_required(serve, url):
    served = serve(open_model(url))
    reply = served.chat(tools=TOOLS, tool_choice="required", max_tokens=80, temperature=0).json()
    assert reply["choices"][0]["finish_reason"] == "tool_calls"
