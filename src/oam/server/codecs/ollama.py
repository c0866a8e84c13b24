"""Ollama's /api/chat and /api/generate."""

import time
from abc import ABC, abstractmethod
from datetime import UTC, datetime
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from oam.agent.trimming import ContextPolicy
from oam.core.calls import ToolCall
from oam.core.events import TokenScore
from oam.core.json import JSON, JSONObject, dumps
from oam.core.transcript import Entry, Prompt
from oam.core.turn import Options
from oam.server.codecs.answer_format import chat_schema
from oam.server.codecs.chat import function_tools
from oam.server.codecs.fields import BODY, Base, fault, parse
from oam.server.codecs.history import History
from oam.server.codecs.ollama_input import read_messages, with_images
from oam.server.codecs.ollama_options import (
    keep_alive_seconds,
    read_options,
    read_think,
    unapplied_options,
)
from oam.server.codecs.toolbox import Toolbox
from oam.server.codecs.writing import logprobs_json, nanoseconds
from oam.server.errors import ApiError
from oam.server.exchange import Chat, Choice, More, Output, Reply, Thinking

_DONE_REASONS = {"max_tokens": "length", "window": "length", "refusal": "refusal"}


class _Request(Base, kw_only=True):
    stream: bool = True
    options: JSONObject = {}
    think: JSON = None
    keep_alive: float | str | None = None
    truncate: bool = True
    logprobs: bool = False
    top_logprobs: Annotated[int, Meta(ge=0, le=20)] = 0


class _Conversation(Struct):
    messages: list[JSON] = []
    tools: list[JSON] = []


class _Generation(Struct):
    prompt: str = ""
    system: str = ""
    images: list[str] = []
    suffix: str = ""
    raw: bool = False
    template: str = ""
    context: list[JSON] = []


class _Codec(ABC):
    """Without `entries`, a request only loads its model, or unloads it."""

    media_type = "application/x-ndjson"

    def __init__(
        self, document: JSONObject, history: History, entries: list[Entry], toolbox: Toolbox
    ) -> None:
        request = parse(document, _Request, BODY)
        options = Options(
            **read_options(request.options),
            think=read_think(request.think),
            top_logprobs=request.top_logprobs if request.logprobs else None,
        )
        chat = request.assembled(history, entries, toolbox, chat_schema(document), options)
        self._began = time.monotonic()
        self.chat: Chat = replace(
            chat,
            streams_calls=False,
            context=chat.context or (ContextPolicy() if request.truncate else None),
            keep_alive_seconds=keep_alive_seconds(request.keep_alive),
            warnings=chat.warnings + unapplied_options(request.options),
        )
        self._toolbox = toolbox

    @abstractmethod
    def _said(self, text: str, thought: str = "", calls: tuple[ToolCall, ...] = ()) -> JSONObject:
        """The part of a reply in which the two routes differ."""

    def whole(self, reply: Reply) -> JSONObject:
        (choice,) = reply.choices
        said = self._said(choice.text, choice.thought, choice.calls)
        return self._object(said, choice.scores) | self._ending(reply)

    def opening(self) -> str:
        return ""

    def comment(self, text: str) -> str:
        """JSON has none, and an empty line would break the clients. A space may lead a value."""
        return " "

    def events(self, item: Output | Reply | ApiError) -> str:
        match item:
            case Thinking():
                line = self._object(self._said("", item.text))
            case More():
                line = self._object(self._said(item.text), item.scores)
            case Choice() if item.ending == "refusal":
                line = self._object(self._said(item.text))
            case Choice() if item.calls:
                line = self._object(self._said("", calls=item.calls))
            case Reply():
                line = self._object(self._said("")) | self._ending(item)
            case ApiError():
                line = item.ollama_json()
            case _:
                return ""
        return dumps(line) + "\n"

    def _object(self, said: JSONObject, scores: tuple[TokenScore, ...] = ()) -> JSONObject:
        head = {"model": self.chat.model, "created_at": datetime.now(UTC)}
        return head | said | {"done": False} | _present(logprobs=logprobs_json(scores))

    def _ending(self, reply: Reply) -> JSONObject:
        if not self.chat.entries:
            reason = "unload" if self.chat.keep_alive_seconds == 0 else "load"
            return {"done": True, "done_reason": reason}
        (choice,), usage = reply.choices, reply.usage
        return {
            "done": True,
            "done_reason": _DONE_REASONS.get(choice.ending, "stop"),
            "total_duration": nanoseconds(time.monotonic() - self._began),
            "load_duration": nanoseconds(reply.load_seconds),
            "prompt_eval_count": usage.input_tokens,
            "prompt_eval_cached_count": usage.cached_input_tokens,
            "prompt_eval_duration": nanoseconds(choice.prefill_seconds),
            "eval_count": usage.output_tokens,
            "eval_duration": nanoseconds(choice.decode_seconds),
        }


class OllamaChatCodec(_Codec):
    def __init__(self, document: JSONObject) -> None:
        request, history = parse(document, _Conversation, BODY), History()
        read_messages(request.messages, history)
        last = BODY.at("messages", len(request.messages) - 1)
        entries = history.entries(last) if request.messages else []
        super().__init__(document, history, entries, function_tools(request.tools))

    def _said(self, text: str, thought: str = "", calls: tuple[ToolCall, ...] = ()) -> JSONObject:
        listed = [self._call_json(index, call) for index, call in enumerate(calls)]
        more = _present(thinking=thought, tool_calls=listed)
        return {"message": {"role": "assistant", "content": text} | more}

    def _call_json(self, index: int, call: ToolCall) -> JSONObject:
        name, _ = self._toolbox.client_name(call.name)
        function = {"index": index, "name": name, "arguments": call.arguments}
        return {"id": call.id, "function": function}


class OllamaGenerateCodec(_Codec):
    def __init__(self, document: JSONObject) -> None:
        request, history = parse(document, _Generation, BODY), History()
        is_raw = request.raw or bool(request.suffix)
        _check(request, is_raw=is_raw)
        entries: list[Entry] = []
        if is_raw and (request.prompt or request.suffix):
            entries = [Prompt(request.prompt)]
        elif request.prompt or request.images:
            history.system(request.system)
            history.user(with_images(request.prompt, request.images, BODY))
            entries = history.entries(BODY.at("prompt"))
        super().__init__(document, history, entries, Toolbox())
        if is_raw:
            self.chat = replace(self.chat, raw_prompts=(request.prompt,), suffix=request.suffix)

    def _said(self, text: str, thought: str = "", calls: tuple[ToolCall, ...] = ()) -> JSONObject:
        return {"response": text} | _present(thinking=thought)


def _check(request: _Generation, *, is_raw: bool) -> None:
    refusals = {
        "template": request.template and "write the prompt out in full, and set 'raw'",
        "context": request.context and "send the conversation to /api/chat",
        "system": is_raw and request.system and "a raw prompt has no place for it",
        "images": is_raw and request.images and "a raw prompt has no place for them",
    }
    for name, problem in refusals.items():
        if problem:
            raise fault("unsupported_parameter", BODY.at(name), str(problem))


def _present(**fields: JSON) -> JSONObject:
    return {name: value for name, value in fields.items() if value}
