"""OpenAI's Chat Completions API."""

import time
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from oam import __version__
from oam.core.calls import ToolCall
from oam.core.events import TokenScore
from oam.core.json import JSON, JSONObject, Place, dumps
from oam.server.codecs.answer_format import chat_schema
from oam.server.codecs.fields import (
    BODY,
    THOUGHT_PARTS,
    Part,
    Typed,
    effort_budget,
    fault,
    joined,
    one_part,
    parse,
    parts_of,
    text_of,
    token_limit,
)
from oam.server.codecs.history import History
from oam.server.codecs.openai_options import DONE, FINISH_REASONS, Sampled, usage_json
from oam.server.codecs.toolbox import Toolbox, choice_options, model_name
from oam.server.codecs.writing import EventStream, SentArguments, data, logprobs_json, new_id
from oam.server.errors import ApiError
from oam.server.exchange import Choice, More, OpenCall, Output, Reply, Thinking
from oam.tools.slips import check_definition


class _Request(Sampled, kw_only=True):
    messages: Annotated[list[JSON], Meta(min_length=1)]
    parallel_tool_calls: bool = True
    max_completion_tokens: int | None = None
    max_tokens: int | None = None
    logprobs: bool = False
    top_logprobs: Annotated[int, Meta(ge=0, le=20)] = 0
    functions: list[JSON] = []
    reasoning_effort: JSON = None
    thinking_budget_tokens: Annotated[int, Meta(ge=-1)] = -1
    chat_template_kwargs: JSON = {}


class _TemplateOptions(Struct):
    enable_thinking: bool | None = None


class _Message(Struct):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: JSON = None
    name: str = ""
    refusal: str = ""
    tool_calls: list[JSON] = []
    tool_call_id: str | None = None


class _Wrapped(Struct):
    function: JSON
    type: str = "function"


class _Call(Struct):
    id: str
    function: JSON


class _Function(Struct):
    name: str
    description: str = ""
    parameters: JSON = None
    arguments: JSON = "{}"


class _Allowed(Struct):
    tools: list[JSON]
    mode: str = "auto"


class ChatCodec(EventStream):
    def __init__(self, document: JSONObject) -> None:
        request = parse(document, _Request, BODY)
        _check(request)
        history = _history(request.messages)
        entries = history.entries(BODY.at("messages", len(request.messages) - 1))
        self._toolbox = toolbox = function_tools(request.tools)
        schema = chat_schema(document)
        limit = "max_tokens" if request.max_completion_tokens is None else "max_completion_tokens"
        self.chat = request.chat(
            history,
            entries,
            toolbox,
            schema,
            **self._choice(request.tool_choice, BODY.at("tool_choice")),
            parallel_tool_calls=request.parallel_tool_calls,
            max_tokens=token_limit(getattr(request, limit), limit),
            think=_think(request),
            **request.sampling(),
            top_logprobs=request.top_logprobs if request.logprobs else None,
        )
        self.chat = replace(self.chat, choices=request.n)
        self._sends_usage = request.sends_usage
        self._sent = SentArguments()
        self._head = {
            "id": new_id("chatcmpl-"),
            "object": "chat.completion.chunk" if request.stream else "chat.completion",
            "created": int(time.time()),
            "model": request.model,
            "system_fingerprint": f"oam-{__version__}",
        }

    def _choice(self, choice: JSON, place: Place) -> dict[str, Any]:
        if not isinstance(choice, dict):
            return choice_options(choice, place)
        if choice.get("type") != "allowed_tools":
            name = self._toolbox.named(_function(choice, place)[0].name, place)
            return {"tool_choice": "required", "forced_tools": (name,)}
        place = place.at("allowed_tools")
        allowed = parse(choice.get("allowed_tools") or choice, _Allowed, place)
        functions = (_function(tool, place.at("tools", i)) for i, tool in enumerate(allowed.tools))
        names = [self._toolbox.named(function.name, at) for function, at in functions]
        return choice_options(allowed.mode, place.at("mode"), names)

    def whole(self, reply: Reply) -> JSONObject:
        choices = []
        for choice in reply.choices:
            is_refusal = choice.ending == "refusal"
            message: JSONObject = {
                "role": "assistant",
                "content": None
                if is_refusal or (choice.calls and not choice.text)
                else choice.text,
                "refusal": choice.text if is_refusal else None,
                "annotations": [],
            }
            if choice.thought:
                message["reasoning_content"] = choice.thought
            if choice.calls:
                message["tool_calls"] = [*map(self._call_json, choice.calls)]
            choices.append(
                {
                    "index": choice.index,
                    "message": message,
                    "logprobs": self._logprobs(choice.scores),
                    "finish_reason": FINISH_REASONS.get(choice.ending, "stop"),
                }
            )
        return self._head | {"choices": choices, "usage": usage_json(reply.usage)}

    def opening(self) -> str:
        return "".join(
            self._chunk(i, {"role": "assistant", "content": ""}) for i in range(self.chat.choices)
        )

    def events(self, item: Output | Reply | ApiError) -> str:
        match item:
            case Thinking():
                return self._chunk(item.index, {"reasoning_content": item.text})
            case More():
                return self._chunk(
                    item.index, {"content": item.text}, logprobs=self._logprobs(item.scores)
                )
            case OpenCall():
                return self._chunk(item.index, self._call_delta(0, item.call, item.arguments))
            case Choice():
                deltas: list[JSONObject] = (
                    [{"refusal": item.text}] if item.ending == "refusal" else []
                )
                deltas += [
                    self._call_delta(i, c, dumps(c.arguments)) for i, c in enumerate(item.calls)
                ]
                last = self._chunk(
                    item.index, {}, finish_reason=FINISH_REASONS.get(item.ending, "stop")
                )
                return "".join(self._chunk(item.index, delta) for delta in deltas) + last
            case Reply():
                usage = data(self._head | {"choices": [], "usage": usage_json(item.usage)})
                return usage + DONE if self._sends_usage else DONE
            case ApiError():
                return data(item.openai_json()) + DONE

    def _chunk(self, index: int, delta: JSONObject, **fields: JSON) -> str:
        choice = {"index": index, "delta": delta, "logprobs": None, "finish_reason": None} | fields
        return data(
            self._head | {"choices": [choice]} | ({"usage": None} if self._sends_usage else {})
        )

    def _logprobs(self, scores: tuple[TokenScore, ...]) -> JSONObject | None:
        if self.chat.options.top_logprobs is None:
            return None
        return {"content": logprobs_json(scores), "refusal": None}

    def _call_delta(self, index: int, call: ToolCall, arguments: str) -> JSONObject:
        """Only a call's first delta has its id and name."""
        part: JSONObject = {"function": {}} if call.id in self._sent else self._call_json(call)
        part["function"]["arguments"] = self._sent.rest(call.id, arguments)
        return {"tool_calls": [{"index": index} | part]}

    def _call_json(self, call: ToolCall) -> JSONObject:
        return replace(call, name=self._toolbox.client_name(call.name)[0]).openai_json()


def _check(request: _Request) -> None:
    if request.top_logprobs and not request.logprobs:
        raise fault("invalid_value", BODY.at("top_logprobs"), "it needs 'logprobs' to be true")
    if request.functions:
        raise fault("unsupported_parameter", BODY.at("functions"), "send these as 'tools'")


def _think(request: _Request) -> bool | int | None:
    """Besides OpenAI's own field, llama-server's budget, and the switch that it and vLLM take."""
    effort = effort_budget(request.reasoning_effort, BODY.at("reasoning_effort"))
    place = BODY.at("chat_template_kwargs")
    switch = parse(request.chat_template_kwargs, _TemplateOptions, place).enable_thinking
    if switch is False or effort == 0:
        return False
    if request.thinking_budget_tokens >= 0:
        return request.thinking_budget_tokens
    return effort or switch


def function_tools(definitions: list[JSON]) -> Toolbox:
    toolbox = Toolbox()
    for index, definition in enumerate(definitions):
        function, place = _function(definition, BODY.at("tools", index))
        check_definition(definition, BODY.at("tools", index))
        toolbox.add(function.name, function.description, function.parameters, place)
    return toolbox


def _function(document: JSON, place: Place) -> tuple[_Function, Place]:
    if isinstance(document, dict) and document.get("type") not in ("function", None):
        kind = parse(document, Typed, place).type
        raise fault(
            "unsupported_parameter", place.at("type"), f"{kind!r} is not supported; use 'function'"
        )
    inner = place.at("function")
    return parse(parse(document, _Wrapped, place).function, _Function, inner), inner


def _history(documents: list[JSON]) -> History:
    history = History()
    messages = [parse(m, _Message, BODY.at("messages", i)) for i, m in enumerate(documents)]
    # A lone assistant's name tells the model nothing, and it would begin its answers with it.
    names_assistants = len({m.name for m in messages if m.role == "assistant" and m.name}) > 1
    for index, message in enumerate(messages):
        place = BODY.at("messages", index)
        content_place = place.at("content")
        if message.role == "user":
            history.user(_spoken_by(message.name, parts_of(message.content, content_place)))
        elif message.role == "assistant":
            _read_assistant(message, message.name if names_assistants else "", place, history)
        elif message.role != "tool":
            history.system(
                joined(_spoken_by(message.name, [text_of(message.content, content_place)]))
            )
        elif message.tool_call_id is None:
            raise fault("missing_required_parameter", place.at("tool_call_id"), "it is required")
        else:
            history.result(
                message.tool_call_id, place.at("tool_call_id"), message.content, content_place
            )
    return history


def _read_assistant(message: _Message, name: str, place: Place, history: History) -> None:
    def read(document: JSON, at: Place) -> Part | None:
        return None if parse(document, Typed, at).type in THOUGHT_PARTS else one_part(document, at)

    text = joined(parts_of(message.content, place.at("content"), read)) or message.refusal
    history.close_round()
    history.assistant(joined(_spoken_by(name, [text])))
    for position, listed in enumerate(message.tool_calls):
        at = place.at("tool_calls", position)
        call = parse(listed, _Call, at)
        function = parse(call.function, _Function, at.at("function"))
        history.call(call.id, model_name(function.name), function.arguments, at.at("id"))


def _spoken_by(name: str, parts: list[Part]) -> list[Part]:
    """Few templates have a place for a speaker's name, so it leads the text."""
    if not (name and any(parts)):
        return parts
    if isinstance(parts[0], str):
        return [f"{name}: {parts[0]}", *parts[1:]]
    return [f"{name}:", *parts]
