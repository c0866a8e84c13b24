"""A long call streams while it is written, unless it might not be the client's to run."""

import json
from contextlib import contextmanager

import anthropic
import openai
import pytest
from support.command import tool
from support.downloads import llama_cpp_file
from support.fake_engine import (
    intending,
    model_that_replies,
    model_that_writes,
    tagged,
    vocabulary,
)
from support.server import HI, serving, sse

from oam import Tool, ToolCall, ToolOutput
from oam.families.format import learn_format
from oam.families.open_call import OpenCallReader

TEXT = "".join(f'{n}: "é🙂" \\ </b>~\n' for n in range(36)) + "end"
FILE = {"path": "notes", "text": TEXT}
STRING = {"type": "string"}
WRITE = tool("write", properties={"path": STRING, "text": STRING})
SCHEMA = WRITE["function"]["parameters"]
SEND = tool("send", properties={"user_id": STRING, "text": STRING})
ASKED = {"model": "system", "temperature": 0}
CHAT = ASKED | {"messages": HI, "tools": [WRITE]}
RESPONSES = ASKED | {"input": "Hi", "tools": [{"type": "function", **WRITE["function"]}]}
MESSAGES = {"model": "system", "messages": HI, "extra_body": {"temperature": 0}}
MESSAGES |= {"tools": [{"name": "write", "input_schema": SCHEMA}]}
SHORT = {"path": "b", "text": "c"}


@pytest.fixture(scope="module")
def server():
    wish = "Here. " + tagged(("write", FILE), ("write", SHORT))
    with model_that_writes(wish) as model, serving(model) as served:
        yield served


@contextmanager
def serving_wish(*wishes, make=model_that_writes, **options):
    with make(*wishes) as model, serving(model, **options) as served:
        yield served


def call_parts(response):
    events = [event for event in sse(response) if event != "[DONE]"]
    assert [event for event in events if "error" in event] == []
    return [part for e in events for part in e["choices"][0]["delta"].get("tool_calls", [])]


def test_chat_completions(server):
    with server.openai.chat.completions.stream(**CHAT) as stream:
        deltas = [e.chunk.choices[0].delta for e in stream if e.type == "chunk"]
        (choice,) = stream.get_final_completion().choices
    parts = [part for delta in deltas for part in delta.tool_calls or ()]
    assert len(parts) > 10
    assert [part.function.name for part in parts if part.id] == ["write", "write"]
    made = [json.loads(call.function.arguments) for call in choice.message.tool_calls]
    assert (choice.message.content, made) == ("Here.", [FILE, SHORT])


def test_responses(server):
    with server.openai.responses.stream(**RESPONSES) as stream:
        events = [e for e in stream if e.type == "response.function_call_arguments.delta"]
        message, *made = stream.get_final_response().output
    deltas = [event.delta for event in events if event.item_id == made[0].id]
    assert (len(deltas) > 10, json.loads("".join(deltas))) == (True, FILE)
    assert (message.content[0].text, [json.loads(c.arguments) for c in made]) == (
        "Here.",
        [FILE, SHORT],
    )


def test_a_custom_tools_input():
    with serving_wish(tagged(("patch", {"input": TEXT}))) as server:
        tools = [{"type": "custom", "name": "patch"}]
        events = sse(server.post("/v1/responses", **ASKED, input="Hi", tools=tools, stream=True))
    deltas = [e["delta"] for e in events if e["type"] == "response.custom_tool_call_input.delta"]
    assert (len(deltas) > 10, "".join(deltas)) == (True, TEXT)


def test_messages(server):
    with server.anthropic.messages.stream(**MESSAGES, max_tokens=3000) as stream:
        count = sum(event.type == "input_json" for event in stream)
        words, *made = stream.get_final_message().content
    assert (count > 10, words.text, [use.input for use in made]) == (True, "Here.", [FILE, SHORT])


def test_a_call_that_is_cut_off_after_its_start_was_sent_ends_in_an_error(server):
    limit, seen = 920, []
    streams = [
        lambda: server.openai.chat.completions.create(**CHAT, max_tokens=limit, stream=True),
        lambda: server.openai.responses.create(**RESPONSES, max_output_tokens=limit, stream=True),
        lambda: server.anthropic.messages.create(**MESSAGES, max_tokens=limit, stream=True),
    ]
    for stream in streams:
        with pytest.raises((openai.APIError, anthropic.APIError), match="cut off at the limit"):
            seen.extend(event.to_json(indent=None) for event in stream())
        _, has_begun, after_its_start = "".join(seen).partition("notes")
        assert has_begun
        for ending in ('finish_reason":"', ".done", "block_stop"):
            assert ending not in after_its_start
        seen.clear()


def test_a_call_that_is_cut_off_while_it_is_short_is_not_sent(server):
    response = server.post(**CHAT, max_tokens=200, stream=True)
    assert (call_parts(response), '"finish_reason":"length"' in response.text) == ([], True)


@pytest.mark.parametrize("confirm", [False, True])
def test_a_server_tools_call_is_never_sent(confirm):
    async def run(call):
        return ToolOutput("ok")

    tools = (Tool("write", "Write.", SCHEMA, run, confirm=confirm),)
    wishes = tagged(("write", FILE)), "Done."
    with serving_wish(*wishes, make=model_that_replies, tools=tools) as server:
        response = server.chat(**ASKED, stream=True)
    assert (call_parts(response), "notes" in response.text) == ([], False)


def unless_told(words, first, second):
    """It writes the second once a guard has objected."""
    before, after = intending(words, first), intending(words, second)

    def logits(tokens, width):
        is_told = b"not known yet" in b"".join(words.pieces[token] for token in tokens)
        return (after if is_told else before)(tokens, width)

    return logits


def guarded_parts(*calls, tools):
    with (
        model_that_writes(tagged(*calls), "Who?", wishes=unless_told) as model,
        serving(model, guards=("unknown-ids",)) as server,
    ):
        response = server.chat(**ASKED, tools=tools, stream=True)
    return call_parts(response), response.text


@pytest.mark.parametrize("order", [("user_id", "text"), ("text", "user_id")])
def test_a_call_that_a_guard_hands_back_is_never_sent(order):
    arguments = {key: {"user_id": "U999", "text": TEXT}[key] for key in order}
    send = tool("send", properties=dict.fromkeys(order, STRING))
    parts, text = guarded_parts(("send", arguments), tools=[send])
    assert (parts, "guard unknown-ids handedBack" in text) == ([], True)


def test_a_fault_in_a_later_call_puts_off_only_that():
    later = "send", {"user_id": "U999", "text": "Hi"}
    parts, text = guarded_parts(("write", FILE), later, tools=[WRITE, SEND])
    assert json.loads("".join(part["function"]["arguments"] for part in parts)) == FILE
    assert (len(parts) > 10, "guard unknown-ids putOff" in text) == (True, True)


def test_a_call_that_may_be_a_repeat_waits_until_it_is_whole(server):
    past = ToolCall("a", "write", FILE).openai_json()
    result = {"role": "tool", "tool_call_id": "a", "content": "ok"}
    messages = [*HI, {"role": "assistant", "tool_calls": [past]}, result]
    assert len(call_parts(server.chat(messages, **ASKED, tools=[WRITE], stream=True))) == 2


@pytest.mark.parametrize(
    "template",
    [
        "Qwen-Qwen3-0.6B",
        "Qwen3-Coder",
        "GLM-4.6",
        "LFM2.5-8B-A1B",
        "google-gemma-4-31B-it",
        "mistralai-Mistral-Nemo-Instruct-2407",
        "openai-gpt-oss-120b",
    ],
)
def test_in_any_syntax_what_is_read_early_is_the_start_of_the_whole(template):
    format_ = learn_format(llama_cpp_file(f"{template}.jinja").read_text(), vocabulary())
    shapes = {"write": Tool("write", "", SCHEMA).parameters.shape}
    reader = OpenCallReader(format_.syntaxes, shapes)
    written = format_.syntax.write([ToolCall("a", "write", FILE)] * 2).encode()
    early = [call.arguments for byte in written if (call := reader.add(bytes([byte])))]
    lengths = [len(arguments["text"]) for arguments in early]
    assert early == [{"path": "notes", "text": TEXT[:length]} for length in lengths]
    assert (len(early) > 10, lengths) == (True, sorted(lengths))
