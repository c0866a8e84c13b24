"""Each API's own field for thinking, and its own form of a thought."""

import pytest
from support.command import calls, tool
from support.fake_engine import model_that_writes
from support.server import CHAT, HI, failure, serving, sse

from oam import load_tools

ASKED = {"model": "system", "messages": HI}
ENABLED = {"type": "enabled", "budget_tokens": 2000}


@pytest.fixture(scope="module")
def server():
    with serving({"fallback": {"thought": "Let me see.", "text": "Yes."}}) as served:
        yield served


@pytest.mark.parametrize(
    ("path", "fields", "budget"),
    [
        (CHAT, {}, None),
        (CHAT, {"reasoning_effort": "none"}, 0),
        (CHAT, {"reasoning_effort": "high"}, 4096),
        (CHAT, {"reasoning_effort": "high", "thinking_budget_tokens": 70}, 70),
        (CHAT, {"chat_template_kwargs": {"enable_thinking": True}}, 1024),
        ("/v1/responses", {"reasoning": {"summary": "auto"}}, None),
        ("/v1/responses", {"reasoning": {"effort": "low"}}, 256),
        ("/v1/messages", {"output_config": {"effort": "low"}}, None),
        ("/v1/messages", {"thinking": {"type": "disabled"}}, 0),
        ("/v1/messages", {"thinking": ENABLED}, 2000),
        ("/v1/messages", {"thinking": {"type": "adaptive"}}, 1024),
    ],
)
def test_the_fields_set_the_budget(server, path, fields, budget):
    response = server.post(path, messages=HI, input="Hi", **fields)
    assert server.model.steps[-1].thought_budget == budget
    assert ("Let me see." in response.text) == bool(budget)


def test_an_unknown_effort_is_named(server):
    response = server.post("/v1/responses", input="Hi", reasoning={"effort": "hihg"})
    assert failure(response) == (400, "invalid_value", "reasoning.effort")


def test_chat_completions_has_reasoning_content(server):
    completions = server.openai.chat.completions
    with completions.stream(**ASKED, reasoning_effort="low") as stream:
        streamed = stream.get_final_completion()
    whole = completions.create(**ASKED, reasoning_effort="low")
    for message in (reply.choices[0].message for reply in (whole, streamed)):
        assert (message.reasoning_content, message.content) == ("Let me see.", "Yes.")
    assert whole.usage.completion_tokens_details.reasoning_tokens == 3


def test_responses_has_a_reasoning_item_that_may_be_sent_back(server):
    asked = {"model": "system", "reasoning": {"effort": "low"}}
    with server.openai.responses.stream(input="Hi", **asked) as stream:
        deltas = [e.delta for e in stream if e.type == "response.reasoning_text.delta"]
        streamed = stream.get_final_response()
    whole = server.openai.responses.create(input=[*HI, *streamed.to_dict()["output"], *HI], **asked)
    for reply in (whole, streamed):
        assert [item.type for item in reply.output] == ["reasoning", "message"]
        assert ([reply.output[0].content[0].text], reply.output_text) == (deltas, "Yes.")
        assert reply.usage.output_tokens_details.reasoning_tokens == 3


@pytest.mark.parametrize(("display", "shown"), [("summarized", "Let me see."), ("omitted", "")])
def test_messages_has_a_thinking_block(server, display, shown):
    asked = ASKED | {"max_tokens": 3000, "thinking": ENABLED | {"display": display}}
    with server.anthropic.messages.stream(**asked) as stream:
        streamed = stream.get_final_message()
    for reply in (server.anthropic.messages.create(**asked), streamed):
        thought, answer = reply.content
        assert (thought.thinking, answer.text) == (shown, "Yes.")
        assert reply.usage.output_tokens_details.thinking_tokens == 3


def test_the_thoughts_around_a_server_tool_are_one_block(serve, oam):
    tools = load_tools(oam.write("tools.json", [tool("stamp", "echo x")]))
    script = [calls("stamp") | {"thought": "One."}, calls("gate") | {"thought": "Two."}]
    server = serve(script, tools=tools)
    asked = {"messages": HI, "thinking": ENABLED, "tools": [{"name": "gate"}]}
    events = sse(server.post("/v1/messages", stream=True, **asked))
    blocks = [(e["index"], e["content_block"]["type"]) for e in events if "content_block" in e]
    thought = "".join(e.get("delta", {}).get("thinking", "") for e in events)
    assert (blocks, thought) == ([(0, "thinking"), (1, "tool_use")], "One.\n\nTwo.")


def test_a_model_that_cannot_think_answers_with_a_warning(serve):
    with model_that_writes("Hi.") as model:
        response = serve(model).chat(reasoning_effort="high", temperature=0)
    assert response.json()["choices"][0]["message"]["content"] == "Hi."
    assert "cannot think" in response.headers["X-OAM-Warning"]
