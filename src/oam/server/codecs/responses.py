"""OpenAI's Responses API, without stored state."""

import itertools
import time
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from oam.agent.trimming import ContextPolicy
from oam.core.calls import ToolCall
from oam.core.events import Usage
from oam.core.json import JSON, JSONObject, Place, dumps
from oam.server.codecs.fields import BODY, Common, answer_schema, fault, parse, token_limit
from oam.server.codecs.history import History
from oam.server.codecs.responses_input import read_items, read_tools
from oam.server.codecs.toolbox import Toolbox, choice_options
from oam.server.codecs.writing import logprobs_json, named_event, new_id
from oam.server.errors import ApiError
from oam.server.exchange import Choice, More, Reply

_CUT_OFF = ("max_tokens", "window")


class _Request(Common, kw_only=True):
    input: Annotated[str, Meta(min_length=1)] | Annotated[list[JSON], Meta(min_length=1)]
    instructions: str | None = None
    max_output_tokens: int | None = None
    parallel_tool_calls: bool = True
    text: JSONObject = {}
    truncation: Literal["disabled", "auto"] = "disabled"
    include: list[str] = []
    top_logprobs: Annotated[int, Meta(ge=0, le=20)] = 0
    metadata: JSONObject = {}


class _Choice(Struct):
    type: str
    name: str | None = None
    namespace: str | None = None
    mode: str = "auto"
    tools: list[JSON] = []


class ResponsesCodec:
    def __init__(self, document: JSONObject) -> None:
        for feature in ("previous_response_id", "conversation"):
            if document.get(feature):
                problem = "this server is stateless; send the whole conversation in 'input'"
                raise ApiError(501, None, f"'{feature}' is not supported: {problem}")
        if document.get("background") is True:
            raise ApiError(501, None, "'background' responses are not supported")
        request = parse(document, _Request, BODY)
        history = History()
        history.system(request.instructions or "")
        if isinstance(request.input, str):
            history.user([request.input])
        else:
            read_items(request.input, history)
        entries = history.entries(BODY.at("input"))
        self._toolbox = toolbox = Toolbox()
        self._custom = read_tools(request.tools, BODY.at("tools"), toolbox)
        schema = answer_schema(request.text.get("format"), BODY.at("text", "format"))
        wants_scores = "message.output_text.logprobs" in request.include
        self.chat = request.chat(
            history,
            entries,
            toolbox,
            schema,
            **self._choice(request.tool_choice, BODY.at("tool_choice")),
            parallel_tool_calls=request.parallel_tool_calls,
            max_tokens=token_limit(request.max_output_tokens, "max_output_tokens"),
            top_logprobs=request.top_logprobs if wants_scores else None,
        )
        if request.truncation == "auto" and not self.chat.context:
            self.chat = replace(self.chat, context=ContextPolicy())
        echoed = ("model", "instructions", "max_output_tokens", "temperature", "top_p", "tools")
        echoed_too = ("tool_choice", "parallel_tool_calls", "truncation", "metadata")
        self._response: JSONObject = {
            "id": new_id("resp_"),
            "object": "response",
            "created_at": int(time.time()),
            "status": "in_progress",
            "output": [],
            "text": request.text | {"format": request.text.get("format") or {"type": "text"}},
            **{name: getattr(request, name) for name in (*echoed, *echoed_too)},
            **dict.fromkeys(("store", "background"), False),
            **dict.fromkeys(
                (
                    "error",
                    "incomplete_details",
                    "previous_response_id",
                    "reasoning",
                    "user",
                    "usage",
                )
            ),
        }
        self._message_id = new_id("msg_")
        self._numbers = itertools.count()
        self._is_speaking = False

    def _choice(self, document: JSON, place: Place) -> dict[str, Any]:
        if not isinstance(document, dict):
            return choice_options(document, place)
        choice = parse(document, _Choice, place)
        if choice.type != "allowed_tools":
            return {"tool_choice": "required", "forced_tools": (self._named(choice, place),)}
        listed = [
            (parse(tool, _Choice, at := place.at("tools", i)), at)
            for i, tool in enumerate(choice.tools)
        ]
        names = [
            self._named(tool, at) for tool, at in listed if tool.type in ("function", "custom")
        ]
        return choice_options(choice.mode, place.at("mode"), names)

    def _named(self, choice: _Choice, place: Place) -> str:
        if choice.type not in ("function", "custom"):
            raise fault(
                "unsupported_parameter", place.at("type"), f"{choice.type!r} cannot be forced here"
            )
        if choice.name is None:
            raise fault("missing_required_parameter", place.at("name"), "it is required")
        return self._toolbox.named(choice.name, place, choice.namespace)

    def whole(self, reply: Reply) -> JSONObject:
        (choice,) = reply.choices
        is_cut_off = choice.ending in _CUT_OFF
        return self._response | {
            "status": "incomplete" if is_cut_off else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if is_cut_off else None,
            "output": self._items(choice),
            "usage": _usage_json(reply.usage),
        }

    def _items(self, choice: Choice) -> list[JSONObject]:
        part = _text_part(choice.text, logprobs_json(choice.scores))
        if choice.ending == "refusal":
            part = {"type": "refusal", "refusal": choice.text}
        message = self._message("incomplete" if choice.ending in _CUT_OFF else "completed", [part])
        return [message] * bool(choice.text or not choice.calls) + [
            *map(self._call_item, choice.calls)
        ]

    def _message(self, status: str, content: list[JSONObject]) -> JSONObject:
        return {
            "type": "message",
            "id": self._message_id,
            "status": status,
            "role": "assistant",
            "content": content,
        }

    def _call_item(self, call: ToolCall) -> JSONObject:
        name, namespace = self._toolbox.client_name(call.name)
        item = {
            "id": f"fc_{call.id.removeprefix('call_')}",
            "status": "completed",
            "call_id": call.id,
            "name": name,
        }
        item |= {"namespace": namespace} if namespace else {}
        if call.name in self._custom:
            return {"type": "custom_tool_call"} | item | {"input": call.arguments["input"]}
        return {"type": "function_call"} | item | {"arguments": dumps(call.arguments)}

    def opening(self) -> str:
        return "".join(
            self._event(kind, response=self._response) for kind in ("created", "in_progress")
        )

    def events(self, item: More | Choice | Reply | ApiError) -> str:
        match item:
            case More():
                opening = "" if self._is_speaking else self._open_message(_text_part("", []))
                scores = logprobs_json(item.scores)
                return opening + self._part_event(
                    "output_text.delta", delta=item.text, logprobs=scores
                )
            case Choice():
                return "".join(
                    self._close_message(output)
                    if output["type"] == "message"
                    else self._call_events(index, output)
                    for index, output in enumerate(self._items(item))
                )
            case Reply():
                response = self.whole(item)
                return self._event(response["status"], response=response)
            case ApiError():
                fields = {"message": item.message, "code": item.code, "param": item.param}
                # The openai package raises on an event only if it has an `error` member.
                return named_event(
                    "error", fields | item.openai_json() | {"sequence_number": next(self._numbers)}
                )

    def _event(self, kind: str, **fields: JSON) -> str:
        return named_event(f"response.{kind}", {"sequence_number": next(self._numbers)} | fields)

    def _part_event(self, kind: str, **fields: JSON) -> str:
        return self._event(
            kind, item_id=self._message_id, output_index=0, content_index=0, **fields
        )

    def _open_message(self, empty_part: JSONObject) -> str:
        self._is_speaking = True
        added = self._event(
            "output_item.added", output_index=0, item=self._message("in_progress", [])
        )
        return added + self._part_event("content_part.added", part=empty_part)

    def _close_message(self, message: JSONObject) -> str:
        (part,) = message["content"]
        if part["type"] == "refusal":
            text = "" if self._is_speaking else self._open_message(part | {"refusal": ""})
            text += self._part_event("refusal.delta", delta=part["refusal"])
            text += self._part_event("refusal.done", refusal=part["refusal"])
        else:
            text = "" if self._is_speaking else self._open_message(part)
            text += self._part_event(
                "output_text.done", text=part["text"], logprobs=part.get("logprobs", [])
            )
        text += self._part_event("content_part.done", part=part)
        return text + self._event("output_item.done", output_index=0, item=message)

    def _call_events(self, index: int, item: JSONObject) -> str:
        key = "input" if item["type"] == "custom_tool_call" else "arguments"
        kind, place = f"{item['type']}_{key}", {"item_id": item["id"], "output_index": index}
        return (
            self._event(
                "output_item.added",
                output_index=index,
                item=item | {key: "", "status": "in_progress"},
            )
            + self._event(f"{kind}.delta", **place, delta=item[key])
            + self._event(f"{kind}.done", **place, name=item["name"], **{key: item[key]})
            + self._event("output_item.done", output_index=index, item=item)
        )


def _text_part(text: str, logprobs: list[JSONObject]) -> JSONObject:
    return {"type": "output_text", "text": text, "annotations": []} | (
        {"logprobs": logprobs} if logprobs else {}
    )


def _usage_json(usage: Usage) -> JSONObject:
    return {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
        "input_tokens_details": {
            "cached_tokens": usage.cached_input_tokens,
            "cache_write_tokens": 0,
        },
        "output_tokens_details": {"reasoning_tokens": 0},
    }
