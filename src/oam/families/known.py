"""The few facts that templates leave out. A model whose template is complete needs no entry."""

from oam.core.sampling import Sampling
from oam.families.family import HOW_TO_CALL, Family
from oam.families.syntax import PYTHON_LITERALS, CallSyntax, JsonArguments, Parameters, json_calls

EACH_IN_TAGS = json_calls("<tool_call>\n", "\n</tool_call>\n<tool_call>\n", "\n</tool_call>")
"""The commonest syntax, and so the one that we ask of a model that shows none."""

BARE_JSON = tuple(
    json_calls(fence + opens, separator, closes, key)
    for fence in ("", "```json\n")
    for opens, separator, closes in (("", None, ""), ("[", ", ", "]"))
    for key in ("arguments", "parameters")
)
"""How any model writes calls when it forgets its markers."""

THINKING_MARKERS = (
    ("<think>", "</think>"),
    ("[THINK]", "[/THINK]"),
    ("<seed:think>", "</seed:think>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
)
THOUGHT_CHANNELS = (
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis<|message|>", "<|end|>"),
)
"""Gemma 4's and gpt-oss's. These are tokens that no answer's grammar allows in any case."""

SMOLLM3 = Family(
    name="SmolLM3",
    template_marks=("named SmolLM", "Reasoning Mode:"),
    syntax=EACH_IN_TAGS,
    lead=(
        "You are a helpful assistant. Use your tools to do what the user asks, without asking for"
        " confirmation. Give an optional argument only when the user's words call for it, and"
        " leave it out otherwise. Reply briefly unless asked for more; if no tool can do a task,"
        " say so in one sentence."
    ),
    listing=(
        "### Tools\n\nThese functions are at hand for the user's request:\n\n"
        "<tools>\n{tools}\n</tools>\n\nWrite each call as JSON between tags:\n{example}"
    ),
    # The template shows a result as the user's own words, and the model takes it for the request.
    result="<tool_response>\n{name}: {text}\n</tool_response>",
    after_results=(
        'That was for my request: "{request}"\nIf it takes another tool, call that one now.'
        " Otherwise answer, with everything that I asked about."
    ),
    prose_sampling=Sampling(temperature=0.6, top_p=0.95),
)

SMOLLM2 = Family(
    name="SmolLM2",
    template_marks=("named SmolLM", "<|im_start|>"),
    syntax=json_calls("<tool_call>[", ", ", "]</tool_call>"),
    lead=(
        "You are a concise assistant who chats with the user. Answer greetings and general"
        " questions in a single short sentence, without explanations, unless asked for more."
        " If none of your functions can do a task, point that out and stop."
        " Only when a request needs one of your functions, reply with {example}"
    ),
    listing="Functions:\n<tools>\n{tools}\n</tools>",
    result="<tool_response>{text}</tool_response>",
    after_results="Using the information above, answer my request in words.",
    after_results_nats=-3,
    prose_sampling=Sampling(temperature=0.2, top_p=0.9),
)

LFM2 = Family(
    name="LFM2",
    template_marks=("List of tools: ", "<|im_start|>"),
    syntax=CallSyntax(
        opens="<|tool_call_start|>[",
        arguments=Parameters(
            before_first="(", after_key="=", between=", ", without_any="(", literals=PYTHON_LITERALS
        ),
        separator="), ",
        closes=")]<|tool_call_end|>",
    ),
    prose_sampling=Sampling(temperature=0.3),
)

GRANITE3 = Family(
    name="Granite 3",
    template_marks=("<|start_of_role|>", "available_tools", "<|tool_call|>"),
    syntax=json_calls("<|tool_call|>[", ", ", "]"),
    lead=HOW_TO_CALL,  # the template says so only where there are no instructions
)

PHI4 = Family(
    name="Phi-4",
    template_marks=("<|tool|>", "<|/tool|>"),
    syntax=json_calls("<|tool_call|>[", ", ", "]<|/tool_call|>"),
    lead=HOW_TO_CALL,
)

LLAMA3 = Family(
    name="Llama 3",
    template_marks=("<|start_header_id|>", "tools_in_user_message"),
    other_syntaxes=(json_calls("<|python_tag|>", None, "", "parameters"),),
)

GPT_OSS = Family(
    name="gpt-oss",
    template_marks=("<|channel|>", "commentary"),
    other_syntaxes=tuple(
        CallSyntax(
            opens="<|channel|>commentary to=functions.",
            arguments=JsonArguments(f" {content_type}<|message|>"),
            closes="",
        )
        for content_type in ("<|constrain|>json", "json")
    ),
    empty_thought="<|channel|>analysis<|message|><|end|><|start|>assistant",
    prose_sampling=Sampling(temperature=1),
)

QWEN = Family(
    template_marks=("<|im_start|>", "<tools>", "<tool_response>"),
    prose_sampling=Sampling(temperature=0.7, top_p=0.8, top_k=20),
)

FAMILIES = (SMOLLM3, SMOLLM2, LFM2, GRANITE3, PHI4, LLAMA3, GPT_OSS, QWEN, Family())


def family_of(template: str) -> Family:
    """The first that matches."""
    return next(f for f in FAMILIES if all(mark in template for mark in f.template_marks))
