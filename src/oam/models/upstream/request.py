"""A step as the body of a chat completion."""

from collections.abc import Sequence

from oam.core.json import JSON, JSONObject
from oam.core.thinking import effort_for
from oam.core.transcript import Answer, Calls, Entry, Output, Prompt
from oam.families.plain import with_requests, without_calls
from oam.families.step import Step
from oam.schema.shape import ANY_OBJECT
from oam.tools.tool import RESPOND_DIRECTLY

_DECLINE = {
    "type": "function",
    "function": {
        "name": RESPOND_DIRECTLY,
        "description": "Call this when the request needs none of the other tools.",
        "parameters": {"type": "object", "properties": {}},
    },
}
_OFTEN_REFUSED = ("pattern", "format", "minLength", "maxLength", "multipleOf", "patternProperties")


def chat_body(step: Step, *, keeps_calls: bool) -> JSONObject:
    """Offers no tools. Without `keeps_calls`, earlier calls and results are put in words."""
    entries = with_requests(step)
    system = [{"role": "system", "content": step.instructions}] if step.instructions else []
    sampling = step.sampling
    settings = {
        "temperature": sampling.temperature,
        "top_p": sampling.top_p,
        "top_k": sampling.top_k,
        "seed": sampling.seed,
        "presence_penalty": sampling.presence_penalty or None,
        "frequency_penalty": sampling.frequency_penalty or None,
        "logit_bias": {str(token): bias for token, bias in sampling.logit_bias} or None,
        "max_tokens": step.max_tokens,
    }
    messages = [*system, *_messages(entries if keeps_calls else without_calls(entries))]
    return {"messages": messages} | {k: v for k, v in settings.items() if v is not None}


def lengthened(body: JSONObject) -> JSONObject:
    """The same request with a few tokens more in its last message, and one token to write."""
    *earlier, last = body["messages"]
    content, more = last["content"], " 1 2 3"
    content = (
        content + more if isinstance(content, str) else [*content, {"type": "text", "text": more}]
    )
    return body | {"messages": [*earlier, last | {"content": content}], "max_tokens": 1}


def thinking_fields(budget: int | None, *, takes_budget: bool) -> JSONObject:
    """None without a thought: a server may refuse the fields for a model that cannot think."""
    if not budget:
        return {}
    effort = {"reasoning_effort": effort_for(budget)}
    return effort | ({"thinking_budget_tokens": budget} if takes_budget else {})


def tool_fields(step: Step) -> JSONObject:
    """A named choice goes as one tool and `required`: more servers take that."""
    tools = [
        tool.described_by(ANY_OBJECT | _object(tool.parameters.document)) for tool in step.enabled
    ]
    fields: JSONObject = {"tools": tools + [_DECLINE] * step.may_decline}
    fields |= {"tool_choice": "required"} if step.mode == "required" else {}
    return fields | ({"parallel_tool_calls": False} if step.max_calls == 1 else {})


def response_formats(shape: JSONObject) -> list[JSONObject]:
    """From the strictest form to none at all. Whichever is taken, the answer is checked."""
    loose = _loosened(shape)
    schemas = [shape, *[loose] * (loose != shape)] if shape else []
    formats: list[JSONObject] = [
        {"type": "json_schema", "json_schema": {"name": "response", "schema": schema}}
        for schema in schemas
    ]
    formats += [{"type": "json_object"}] * (shape.get("type") == "object")
    return [*({"response_format": form} for form in formats), {}]


def _object(document: JSON) -> JSONObject:
    """OpenAI refuses an object that has no `properties`."""
    return {"properties": {}} | dict(document)


def _loosened(node: JSON) -> JSON:
    if isinstance(node, list):
        return [*map(_loosened, node)]
    if not isinstance(node, dict):
        return node
    loose = {}
    for key, value in node.items():
        if key in ("properties", "$defs"):
            loose[key] = {name: _loosened(member) for name, member in value.items()}
        elif key not in _OFTEN_REFUSED:
            loose[key] = value if key in ("enum", "default") else _loosened(value)
    return loose


def _messages(entries: Sequence[Entry]) -> list[JSONObject]:
    messages: list[JSONObject] = []
    for entry in entries:
        match entry:
            case Prompt(text=text, images=images):
                parts = [{"type": "image_url", "image_url": {"url": i.url}} for i in images]
                content = [*parts, {"type": "text", "text": text}] if parts else text
                messages.append({"role": "user", "content": content})
            case Answer(text=text):
                messages.append({"role": "assistant", "content": text})
            case Calls(calls=calls):
                if not messages or messages[-1]["role"] != "assistant":
                    messages.append({"role": "assistant", "content": ""})
                messages[-1]["tool_calls"] = [call.openai_json() for call in calls]
            case Output(call_id=call_id, text=text):
                messages.append({"role": "tool", "tool_call_id": call_id, "content": text})
    return messages
