"""The model families. Only SmolLM2's wording and leanings rest on measurements."""

from oam.core.sampling import Sampling
from oam.formats.family import CallSyntax, Family, Leanings, Wording
from oam.formats.signatures import signatures

_EACH_IN_TAGS = CallSyntax(
    opens="<tool_call>\n", closes="\n</tool_call>", separator="\n</tool_call>\n<tool_call>\n"
)
_ARRAY_IN_TAGS = CallSyntax(opens="<tool_call>[", closes="]</tool_call>", separator=", ")
_EXAMPLE = '<tool_call>[{"name": "function_name", "arguments": {"parameter": "value"}}]</tool_call>'
_TAGGED_JSON = ("<tool_call>", "<tool_response>", "<tools>", "arguments")
_XML_CALLS = ("<function=", "<arg_key>")

SMOLLM2 = Family(
    name="SmolLM2",
    template_marks=("<|im_start|>", "named SmolLM"),
    template_lacks=("<think>",),
    syntax=_ARRAY_IN_TAGS,
    wording=Wording(
        list_tools=signatures,
        lead=(
            "You are a concise assistant who chats with the user. Answer greetings and general"
            " questions in a single short sentence, without explanations, unless asked for more."
            " If none of your functions can do a task, point that out and stop."
            " Only when a request needs one of your functions, reply with " + _EXAMPLE
        ),
        tools="Functions:\n<tools>\n{tools}\n</tools>",
        result="<tool_response>{text}</tool_response>",
        after_results="Using the information above, answer my request in words.",
        after_rounds="That is all done. Now tell me in words what you found and what you did.",
        unfinished="Using this result, call the next function if my request needs it.",
    ),
    leanings=Leanings(explicit=0.5, after_results=-3, unfinished=3, named=3, first_listed=-1),
    needs_review=True,
    readouts={1_711_376_384: "smollm2-1.7b"},
    prose_sampling=Sampling(temperature=0.2, top_p=0.9),
)

QWEN3 = Family(
    name="Qwen3",
    template_marks=(*_TAGGED_JSON, "<|im_start|>", "<think>"),
    template_lacks=_XML_CALLS,
    syntax=_EACH_IN_TAGS,
    prose_sampling=Sampling(temperature=0.7, top_p=0.8, top_k=20),
)

QWEN2_5 = Family(
    name="Qwen2.5",
    template_marks=_TAGGED_JSON,
    template_lacks=_XML_CALLS,
    syntax=_EACH_IN_TAGS,
    prose_sampling=Sampling(temperature=0.7, top_p=0.8, top_k=20),
)

LLAMA3 = Family(
    name="Llama 3",
    template_marks=("<|start_header_id|>", "ipython", "tools_in_user_message"),
    syntax=CallSyntax(opens="", closes="", separator=None, arguments_key="parameters"),
    prose_sampling=Sampling(temperature=0.6, top_p=0.9),
)

GENERIC = Family(
    name="generic",
    syntax=_ARRAY_IN_TAGS,
    wording=Wording(
        list_tools=signatures,
        lead=(
            "You have tools. To use one or more of them, reply with nothing but\n"
            + _EXAMPLE
            + "\nand you will be told the results. When no tool is needed, reply in plain words."
            " A parameter marked ? may be left out."
        ),
        tools="Tools:\n{tools}",
        result="{name} returned: {text}",
        after_results="Use this to answer my request. Call a tool only if something is missing.",
    ),
    prose_sampling=Sampling(temperature=0.6, top_p=0.9),
)

FAMILIES = (SMOLLM2, QWEN3, QWEN2_5, LLAMA3, GENERIC)
"""The first that matches a model's template applies."""

SCHEMA_REQUEST = "Answer with JSON of this form:\n{schema}"
OBJECT_REQUEST = "Answer with a JSON object."
AFTER_RESULTS_WITH_SCHEMA = "Using the information above, answer with the JSON that I asked for."
REJECTION = "An earlier answer was refused. Avoid this fault: {reason}"
THINKING_MARKERS = (
    ("<think>", "</think>"),
    ("[THINK]", "[/THINK]"),
    ("<seed:think>", "</seed:think>"),
    ("<|START_THINKING|>", "<|END_THINKING|>"),
)


def families_for(template: str) -> list[Family]:
    return [
        family
        for family in FAMILIES
        if all(mark in template for mark in family.template_marks)
        and not any(mark in template for mark in family.template_lacks)
    ]
