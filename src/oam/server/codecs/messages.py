"""Anthropic's Messages API."""

import re
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from oam.core.calls import ToolCall
from oam.core.events import Usage
from oam.core.json import JSON, JSONObject, Place, dumps
from oam.core.turn import Count, Positive
from oam.server.codecs.fields import (
    BODY,
    THOUGHT_PARTS,
    Common,
    Typed,
    answer_schema,
    effort_budget,
    fault,
    joined,
    one_part,
    parse,
    stop_strings,
    text_of,
    token_limit,
)
from oam.server.codecs.history import History
from oam.server.codecs.toolbox import Toolbox, model_name
from oam.server.codecs.writing import EventStream, SentArguments, named_event, new_id
from oam.server.errors import ApiError
from oam.server.exchange import Choice, More, OpenCall, Output, Reply, Thinking
from oam.server.settings import MAX_STOPS
from oam.tools.slips import check_definition

_STOP_REASONS = {
    "end": "end_turn",
    "stop": "stop_sequence",
    "calls": "tool_use",
    "max_tokens": "max_tokens",
    "window": "model_context_window_exceeded",
    "refusal": "refusal",
}
# Claude Code sends a line that changes with each request, and would spoil the prefix cache.
_BILLING_LINE = re.compile(r"^x-anthropic-billing-header:.*\n?", re.MULTILINE)
_NOT_FOR_THE_MODEL = (*THOUGHT_PARTS, "server_tool_use")


class _Request(Common, kw_only=True):
    messages: Annotated[list[JSON], Meta(min_length=1)]
    system: JSON = None
    max_tokens: int | None = None
    stop_sequences: Annotated[list[str], Meta(max_length=MAX_STOPS)] = []
    top_k: Count = 0
    output_config: JSONObject = {}
    output_format: JSON = None
    thinking: JSON = None


class _Thinking(Struct):
    type: Literal["enabled", "adaptive", "between_tools", "disabled"]
    budget_tokens: Positive | None = None
    display: str | None = None


class _Message(Struct):
    role: Literal["user", "assistant", "system"]
    content: str | list[JSON]


class _Use(Struct):
    id: str
    name: str
    input: JSON = {}


class _Result(Struct):
    tool_use_id: str
    content: JSON = None
    is_error: bool = False


class _Kind(Struct):
    type: str = "custom"


class _Tool(Struct):
    name: str
    description: str = ""
    input_schema: JSON = None


class _Choice(Struct):
    type: Literal["auto", "any", "tool", "none"]
    name: str | None = None
    disable_parallel_tool_use: bool = False


class MessagesCodec(EventStream):
    def __init__(self, document: JSONObject, *, only_counts: bool = False) -> None:
        request = parse(document, _Request, BODY)
        history = History()
        history.system(_BILLING_LINE.sub("", text_of(request.system, BODY.at("system"))))
        for index, message in enumerate(request.messages):
            _read_message(message, BODY.at("messages", index), history)
        entries = history.entries(
            BODY.at("messages", len(request.messages) - 1), any_ending=only_counts
        )
        self._toolbox = toolbox = Toolbox()
        for index, definition in enumerate(request.tools):
            place = BODY.at("tools", index)
            if (kind := parse(definition, _Kind, place).type) != "custom":
                toolbox.skip(kind)
                continue
            tool = parse(definition, _Tool, place)
            check_definition(definition, place, "input_schema")
            toolbox.add(tool.name, tool.description, tool.input_schema, place, key="input_schema")
        schema = answer_schema(
            request.output_config.get("format"), BODY.at("output_config", "format")
        )
        schema = schema or answer_schema(request.output_format, BODY.at("output_format"))
        thinking = None
        if request.thinking is not None:
            thinking = parse(request.thinking, _Thinking, BODY.at("thinking"))
        self._shows_thought = not (thinking and thinking.display == "omitted")
        self.chat = request.chat(
            history,
            entries,
            toolbox,
            schema,
            **self._choice(request.tool_choice, BODY.at("tool_choice")),
            max_tokens=token_limit(request.max_tokens, "max_tokens"),
            think=_think(thinking, request.output_config) if thinking else None,
            top_k=request.top_k or None,
            stop=stop_strings(request.stop_sequences),
        )
        self._head = {
            "id": new_id("msg_"),
            "type": "message",
            "role": "assistant",
            "model": request.model,
        }
        self._sent = SentArguments()
        self._blocks = 0
        self._open_kind: str | None = None

    def _choice(self, document: JSON, place: Place) -> dict[str, Any]:
        choice = parse({"type": "auto"} if document == "auto" else document, _Choice, place)
        options: dict[str, Any] = {"parallel_tool_calls": not choice.disable_parallel_tool_use}
        if choice.type == "tool":
            if choice.name is None:
                raise fault("missing_required_parameter", place.at("name"), "it is required")
            options["forced_tools"] = (self._toolbox.named(choice.name, place),)
        return options | {
            "tool_choice": "required" if choice.type in ("any", "tool") else choice.type
        }

    def whole(self, reply: Reply) -> JSONObject:
        (choice,) = reply.choices
        thought = _thinking_block(choice.thought if self._shows_thought else "")
        content = [thought] if choice.thought else []
        content += [_text_block(choice.text)] if choice.text else []
        content += map(self._use_block, choice.calls)
        return (
            self._head
            | {"content": content}
            | _stop_json(choice)
            | {"usage": _usage_json(reply.usage)}
        )

    def _use_block(self, call: ToolCall) -> JSONObject:
        return {
            "type": "tool_use",
            "id": call.id,
            "name": self._toolbox.client_name(call.name)[0],
            "input": call.arguments,
        }

    def opening(self) -> str:
        empty: JSONObject = {
            "content": [],
            "stop_reason": None,
            "stop_sequence": None,
            "usage": _usage_json(Usage()),
        }
        return named_event("message_start", {"message": self._head | empty})

    def events(self, item: Output | Reply | ApiError) -> str:
        match item:
            case Thinking():
                text = self._open(_thinking_block(""))
                if self._shows_thought:
                    text += self._delta("thinking_delta", thinking=item.text)
                return text
            case More():
                return self._say(item.text)
            case OpenCall():
                return self._use(item.call, item.arguments)
            case Choice():
                text = self._say(item.text) if item.ending == "refusal" else ""
                for call in item.calls:
                    text += self._use(call, dumps(call.arguments)) + self._close()
                return text + self._close()
            case Reply():
                ending = {"delta": _stop_json(item.choices[0]), "usage": _usage_json(item.usage)}
                return named_event("message_delta", ending) + named_event("message_stop", {})
            case ApiError():
                return named_event("error", item.anthropic_json())

    def _say(self, text: str) -> str:
        return self._open(_text_block("")) + self._delta("text_delta", text=text)

    def _use(self, call: ToolCall, arguments: str) -> str:
        start = self._open(self._use_block(call) | {"input": {}})
        rest = self._sent.rest(call.id, arguments)
        return start + self._delta("input_json_delta", partial_json=rest)

    def _open(self, block: JSONObject) -> str:
        """Begins a block, unless one of its kind is open."""
        if self._open_kind == block["type"]:
            return ""
        closing = self._close()
        self._blocks, self._open_kind = self._blocks + 1, block["type"]
        return closing + self._block_event("start", content_block=block)

    def _close(self) -> str:
        kind, self._open_kind = self._open_kind, None
        return self._block_event("stop") if kind else ""

    def _delta(self, kind: str, **fields: JSON) -> str:
        return self._block_event("delta", delta={"type": kind} | fields)

    def _block_event(self, kind: str, **fields: JSON) -> str:
        return named_event(f"content_block_{kind}", {"index": self._blocks - 1} | fields)


def _read_message(document: JSON, place: Place, history: History) -> None:
    """A system message in mid-conversation stays where it is, so that the prefix stays cached."""
    message = parse(document, _Message, place)
    blocks = [_text_block(message.content)] if isinstance(message.content, str) else message.content
    parts, results = [], 0
    if message.role == "assistant":
        history.close_round()
    for index, block in enumerate(blocks):
        at = place.at("content", index)
        kind = parse(block, Typed, at).type
        if kind == "tool_use" and message.role == "assistant":
            use = parse(block, _Use, at)
            history.call(use.id, model_name(use.name), use.input, at.at("id"))
        elif kind == "tool_result":
            result = parse(block, _Result, at)
            history.result(
                result.tool_use_id,
                at.at("tool_use_id"),
                result.content,
                at.at("content"),
                is_error=result.is_error,
            )
            results += 1
        elif kind not in _NOT_FOR_THE_MODEL and not kind.endswith("_tool_result"):
            parts.append(one_part(block, at))
    if message.role == "assistant":
        history.assistant(joined(parts))
    elif not results or any(not isinstance(part, str) or part.strip() for part in parts):
        history.user(parts)


def _text_block(text: str) -> JSONObject:
    return {"type": "text", "text": text}


def _thinking_block(text: str) -> JSONObject:
    """Nothing is signed, since a thought that comes back is not read."""
    return {"type": "thinking", "thinking": text, "signature": ""}


def _think(thinking: _Thinking, output_config: JSONObject) -> bool | int:
    if thinking.type == "disabled":
        return False
    effort = effort_budget(output_config.get("effort"), BODY.at("output_config", "effort"))
    return thinking.budget_tokens or effort or True


def _stop_json(choice: Choice) -> JSONObject:
    return {"stop_reason": _STOP_REASONS[choice.ending], "stop_sequence": choice.stopped_at}


def _usage_json(usage: Usage) -> JSONObject:
    """Here the input is the sum of three counts, of which the cached tokens are one."""
    thought = {"thinking_tokens": usage.thought_tokens}
    return {
        "input_tokens": usage.input_tokens - usage.cached_input_tokens,
        "cache_creation_input_tokens": 0,
        "cache_read_input_tokens": usage.cached_input_tokens,
        "output_tokens": usage.output_tokens,
    } | ({"output_tokens_details": thought} if usage.thought_tokens else {})
