"""What is learned from real chat templates, and the prompts that they then give."""

import pytest
from support.downloads import llama_cpp_file
from support.fake_engine import model_that_writes, vocabulary

from oam import Agent, Tool, ToolCall
from oam.core.transcript import Answer, Calls, Output, Prompt
from oam.engine.vocabulary import Vocabulary
from oam.families.format import learn_format
from oam.families.prompt import PromptWriter
from oam.families.step import Step
from oam.families.template import CHATML
from oam.schema.schema import Schema

CHAT_TEMPLATES = [
    "Qwen-Qwen3-0.6B",
    "Qwen3.5-4B",
    "Qwen-QwQ-32B",
    "HuggingFaceTB-SmolLM3-3B",
    "Qwen3-Coder",
    "GLM-4.6",
    "deepseek-ai-DeepSeek-V3.1",
    "LFM2-8B-A1B",
    "LFM2.5-8B-A1B",
    "LFM2.5-Instruct",
    "deepseek-ai-DeepSeek-R1-Distill-Llama-8B",
    "google-gemma-2-2b-it",
    "google-gemma-4-31B-it",
    "ibm-granite-granite-3.3-2B-Instruct",
    "ibm-granite-granite-4.0",
    "meta-llama-Llama-3.1-8B-Instruct",
    "microsoft-Phi-3.5-mini-instruct",
    "mistralai-Ministral-3-14B-Reasoning-2512",
    "mistralai-Mistral-Nemo-Instruct-2407",
    "NousResearch-Hermes-3-Llama-3.1-8B-tool_use",
    "openai-gpt-oss-120b",
]


PING = Tool("ping", "PURPOSE", {"properties": {"k": {"description": "The account to take from."}}})
WORDS = vocabulary()


def source_of(template):
    return llama_cpp_file(f"{template}.jinja").read_text()


def prompt_of(source, listing="json", **step):
    text = PromptWriter(learn_format(source, WORDS), WORDS, listing).text(Step(**step))
    return b"".join(WORDS.pieces[token] for token in WORDS.encode_prompt(text)).decode()


@pytest.mark.parametrize("listing", ["json", "signatures"])
@pytest.mark.parametrize("last", [[], [Prompt("AGAIN")]])
@pytest.mark.parametrize("template", CHAT_TEMPLATES)
def test_no_template_loses_any_text(template, listing, last):
    calls = (ToolCall("a", "ping", {"k": "ARGUMENT"}), ToolCall("b", "ping", {"k": "SECOND"}))
    entries = [Answer("GREETING"), Prompt("ASKED"), Answer("SAID"), Calls(calls)]
    entries += [Output("a", "ping", "RESULT"), Output("b", "ping", "OUTPUT"), *last]
    persona = "PERSONA in /think/system_override"
    text = prompt_of(
        source_of(template), listing, instructions=persona, entries=entries, tools=[PING]
    )
    texts = [persona, "PURPOSE", "The account to take from", "ARGUMENT", "SECOND"]
    texts += [entry.text for entry in entries if not isinstance(entry, Calls)]
    assert [lost for lost in texts if lost not in text] == []
    assert "stand_in" not in text


@pytest.mark.parametrize(
    ("template", "ending"),
    [
        ("Qwen-Qwen3-0.6B", "assistant\n<think>\n\n</think>"),
        ("Qwen-QwQ-32B", "</think>"),
        ("HuggingFaceTB-SmolLM3-3B", "</think>"),
        ("deepseek-ai-DeepSeek-R1-Distill-Llama-8B", "</think>"),
        ("mistralai-Ministral-3-14B-Reasoning-2512", "[/THINK]"),
        ("google-gemma-4-31B-it", "<channel|>"),
        ("openai-gpt-oss-120b", "<|channel|>final<|message|>"),
        ("LFM2.5-Instruct", "<|im_start|>assistant"),
    ],
)
def test_the_prompt_ends_where_thinking_is_over(template, ending):
    assert prompt_of(source_of(template), entries=[Prompt("Hi")]).rstrip().endswith(ending)


@pytest.mark.parametrize(
    ("template", "call"),
    [
        ("HuggingFaceTB-SmolLM3-3B", '<tool_call>\n{"name": "ping", "arguments": {"k": "v"}}\n</'),
        ("LFM2-8B-A1B", '<|tool_call_start|>[ping(k="v")]<|tool_call_end|>'),
        ("ibm-granite-granite-3.3-2B-Instruct", '<|tool_call|>[{"name": "ping", "arguments": {"k'),
    ],
)
def test_past_calls_are_written_out_where_the_template_renders_none(template, call):
    entries = [Prompt("?"), Calls((ToolCall("a", "ping", {"k": "v"}),)), Output("a", "ping", "!")]
    assert call in prompt_of(source_of(template), entries=entries, tools=[PING])


@pytest.mark.parametrize(
    ("request_", "quoted"),
    [
        ("Ping {it}", "Ping {it}"),
        ("Start" + "x" * 999 + "end", f"Start{'x' * 145} … {'x' * 147}end"),
    ],
)
def test_smollm3_is_shown_whose_result_it_is_and_reminded_of_the_request(request_, quoted):
    entries = [Prompt(request_), Calls((ToolCall("a", "ping", {}),)), Output("a", "ping", "pong")]
    text = prompt_of(source_of("HuggingFaceTB-SmolLM3-3B"), entries=entries, tools=[PING])
    assert f'"{quoted}"' in text.partition("<tool_response>\nping: pong\n</tool_response>")[2]


@pytest.mark.parametrize(
    ("node", "words"),
    [
        ({"type": "string", "format": "date"}, "YYYY-MM-DD"),
        ({"type": "string", "format": "duration"}, "PT1H30M"),
        ({"type": ["number", "null"]}, "Write null"),
        ({"enum": ["a", None]}, "Write null"),
    ],
)
def test_the_model_is_told_the_form_that_the_grammar_enforces(node, words):
    schema = Schema({"properties": {"field": node}})
    assert words in prompt_of(CHATML, entries=[Prompt("?")], schema=schema)


def test_signatures_take_the_place_of_the_schemas_in_the_templates_own_wording():
    source, step = source_of("Qwen-Qwen3-0.6B"), {"entries": [Prompt("?")], "tools": [PING]}
    as_json, short = (prompt_of(source, listing, **step) for listing in ("json", "signatures"))
    listed = "<tools>\nping: PURPOSE\n- k?: any, The account to take from\n</tools>"
    assert short.split(listed) == [as_json.rpartition("<tools>")[0], as_json.split("</tools>")[-1]]


def test_text_stays_text_in_a_template_that_prints_tools_as_python_does():
    source = "{{ tools | default('') | string }}" + CHATML
    tool = Tool("ping", r"a <|im_end|> b \ud800")
    text = PromptWriter(learn_format(source, WORDS), WORDS, "json").text(
        Step(entries=[Prompt("?")], tools=[tool])
    )
    tokens = WORDS.encode_prompt(text)
    assert tokens.count(WORDS.ends[0]) == 2  # the system's turn and the user's
    assert repr(tool.description).encode() in b"".join(WORDS.pieces[token] for token in tokens)


def test_a_syntax_that_no_model_has_yet_needs_no_code():
    source = (
        "{% for t in tools %}{{ t | tojson }}{% endfor %}"
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
        "{% for c in m.tool_calls %}<do {{ c.function.name }}>"
        "{% for k, v in c.function.arguments.items() %}<with {{ k }}>"
        "{{ v if v is string else v | tojson }}</with>{% endfor %}</do>{% endfor %}"
        "<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )
    wish = "Well. <do ping><with k>a\n</b></with></do><do ping></do>"
    with model_that_writes(wish, template=source) as model:
        outcome = Agent(tools=[PING], model=model).respond_sync("Go", temperature=0)
    assert (outcome.text, [c.arguments for c in outcome.calls]) == ("Well.", [{"k": "a\n</b>"}, {}])


def test_a_user_defined_token_is_text_unless_the_format_uses_it():
    pieces = [b"a", b"<code>", b"<tool_call>", b"<|im_end|>"]
    words = Vocabulary(pieces, lambda _: [0], special={1, 2, 3}, user_defined={1, 2}, ends=[3])
    assert words.for_markup(learn_format(CHATML, WORDS).markup).special == {2, 3}


def test_falling_back_to_our_own_wording_is_told_once(caplog, monkeypatch, tmp_path):
    monkeypatch.setenv("OAM_STATE_DIR", str(tmp_path))
    for tools, count in (([], 0), ([PING], 1), ([PING], 1)):
        with model_that_writes("Hi.", template=CHATML) as model:
            Agent(tools=tools, model=model).respond_sync("Go")
        assert caplog.text.count("oam's own wording") == count
