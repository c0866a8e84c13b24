"""OpenAI's Responses API."""

import time
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct
from msgspec.structs import replace

from oam.agent.trimming import ContextPolicy
from oam.core.events import Usage
from oam.core.json import JSON, JSONObject, Place
from oam.server.codecs.fields import (
    BODY,
    Common,
    answer_schema,
    effort_budget,
    fault,
    parse,
    token_limit,
)
from oam.server.codecs.history import History
from oam.server.codecs.responses_input import read_items, read_tools
from oam.server.codecs.responses_output import CUT_OFF, OutputItems
from oam.server.codecs.responses_store import ResponseStore
from oam.server.codecs.toolbox import Toolbox, choice_options
from oam.server.codecs.writing import EventStream, named_event, new_id
from oam.server.errors import ApiError
from oam.server.exchange import Choice, More, OpenCall, Output, Reply, Thinking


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
    reasoning: JSONObject = {}
    previous_response_id: str | None = None
    store: bool = True


class _Choice(Struct):
    type: str
    name: str | None = None
    namespace: str | None = None
    mode: str = "auto"
    tools: list[JSON] = []


class ResponsesCodec(EventStream):
    def __init__(self, document: JSONObject, store: ResponseStore) -> None:
        if document.get("conversation"):
            problem = "send 'previous_response_id', or the whole conversation in 'input'"
            raise ApiError(501, None, f"'conversation' is not supported: {problem}")
        if document.get("background") is True:
            raise ApiError(501, None, "'background' responses are not supported")
        request = parse(document, _Request, BODY)
        history = History()
        history.system(request.instructions or "")
        items = request.input
        if isinstance(items, str):
            items = [{"role": "user", "content": items}]
        self._store = store if request.store else None
        self._given = store.conversation(request.previous_response_id, items)
        read_items(self._given, history)
        entries = history.entries(BODY.at("input"))
        self._toolbox = toolbox = Toolbox()
        custom = read_tools(request.tools, BODY.at("tools"), toolbox)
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
            think=effort_budget(request.reasoning.get("effort"), BODY.at("reasoning", "effort")),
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
            "previous_response_id": request.previous_response_id,
            "store": request.store,
            "background": False,
            **dict.fromkeys(("error", "incomplete_details", "reasoning", "user", "usage")),
        }
        self._output = OutputItems(toolbox, custom)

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
        self._output.add_whole(choice)
        return self._finished(reply)

    def _finished(self, reply: Reply) -> JSONObject:
        if self._store:
            self._store.keep(self._response["id"], self._given, self._output.items)
        is_cut_off = reply.choices[0].ending in CUT_OFF
        return self._response | {
            "status": "incomplete" if is_cut_off else "completed",
            "incomplete_details": {"reason": "max_output_tokens"} if is_cut_off else None,
            "output": self._output.items,
            "usage": _usage_json(reply.usage),
        }

    def opening(self) -> str:
        kinds = ("created", "in_progress")
        return "".join(self._output.event(kind, response=self._response) for kind in kinds)

    def events(self, item: Output | Reply | ApiError) -> str:
        match item:
            case Thinking():
                return self._output.think(item)
            case More():
                return self._output.say(item)
            case OpenCall():
                return self._output.write_call(item.call, item.arguments)
            case Choice():
                return self._output.end(item)
            case Reply():
                response = self._finished(item)
                return self._output.event(response["status"], response=response)
            case ApiError():
                fields = {"message": item.message, "code": item.code, "param": item.param}
                number = {"sequence_number": next(self._output.sequence_numbers)}
                # The openai package raises on an event only if it has an `error` member.
                return named_event("error", fields | item.openai_json() | number)


def _usage_json(usage: Usage) -> JSONObject:
    return {
        "input_tokens": usage.input_tokens,
        "output_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
        "input_tokens_details": {
            "cached_tokens": usage.cached_input_tokens,
            "cache_write_tokens": 0,
        },
        "output_tokens_details": {"reasoning_tokens": usage.thought_tokens},
    }
