"""OpenAI's text completions: a raw prompt in, and its continuation out."""

import time
from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta
from msgspec.structs import replace

from oam import __version__
from oam.core.events import TokenScore, Usage
from oam.core.json import JSON, JSONObject
from oam.core.transcript import Prompt
from oam.server.codecs.answer_format import chat_schema
from oam.server.codecs.fields import BODY, fault, parse, texts_of, token_limit
from oam.server.codecs.history import History
from oam.server.codecs.openai_options import DONE, FINISH_REASONS, MAX_CHOICES, Sampled, usage_json
from oam.server.codecs.toolbox import Toolbox
from oam.server.codecs.writing import EventStream, data, logprobs_json, new_id
from oam.server.errors import ApiError
from oam.server.exchange import Choice, More, Output, Reply


class _Request(Sampled, kw_only=True):
    prompt: JSON
    suffix: str = ""
    max_tokens: int = 16
    echo: bool = False
    logprobs: Annotated[int, Meta(ge=0, le=20)] | None = None
    best_of: int = 1


class TextCodec(EventStream):
    def __init__(self, document: JSONObject) -> None:
        self._request = request = parse(document, _Request, BODY)
        prompts = texts_of(request.prompt, BODY.at("prompt"), most=MAX_CHOICES // request.n)
        _check(request, prompts)
        chat = request.chat(
            History(),
            [Prompt(prompts[0])],
            Toolbox(),
            chat_schema(document),
            **request.sampling(),
            max_tokens=token_limit(request.max_tokens, "max_tokens"),
            top_logprobs=request.logprobs,
        )
        each_choice = tuple(prompt for prompt in prompts for _ in range(request.n))
        self.chat = replace(
            chat, raw_prompts=each_choice, suffix=request.suffix, choices=len(each_choice)
        )
        self._offsets = [*map(len, each_choice)]
        self._sends_usage = request.sends_usage
        self._head = {
            "id": new_id("cmpl-"),
            "object": "text_completion",
            "created": int(time.time()),
            "model": request.model,
            "system_fingerprint": f"oam-{__version__}",
        }

    def whole(self, reply: Reply) -> JSONObject:
        choices = [
            self._choice(c.index, self._echo(c.index) + c.text, c.scores) | _ending(c)
            for c in reply.choices
        ]
        return self._head | {"choices": choices, "usage": self._usage(reply)}

    def opening(self) -> str:
        echoed = range(self.chat.choices if self._request.echo else 0)
        return "".join(self._chunk(self._choice(index, self._echo(index))) for index in echoed)

    def events(self, item: Output | Reply | ApiError) -> str:
        match item:
            case More():
                return self._chunk(self._choice(item.index, item.text, item.scores))
            case Choice():
                return self._chunk(self._choice(item.index, "") | _ending(item))
            case Reply():
                usage = data(self._head | {"choices": [], "usage": self._usage(item)})
                return usage + DONE if self._sends_usage else DONE
            case ApiError():
                return data(item.openai_json()) + DONE
        return ""

    def _echo(self, index: int) -> str:
        return self.chat.raw_prompts[index] if self._request.echo else ""

    def _chunk(self, choice: JSONObject) -> str:
        return data(self._head | {"choices": [choice]})

    def _choice(self, index: int, text: str, scores: Sequence[TokenScore] = ()) -> JSONObject:
        logprobs = None if self._request.logprobs is None else self._logprobs(index, scores)
        return {"index": index, "text": text, "logprobs": logprobs, "finish_reason": None}

    def _logprobs(self, index: int, scores: Sequence[TokenScore]) -> JSONObject:
        listed, offsets = logprobs_json(scores), []
        for score in listed:
            offsets.append(self._offsets[index])
            self._offsets[index] += len(score["token"])
        return {
            "tokens": [score["token"] for score in listed],
            "token_logprobs": [score["logprob"] for score in listed],
            "top_logprobs": [
                {other["token"]: other["logprob"] for other in (*score["top_logprobs"], score)}
                for score in listed
            ],
            "text_offset": offsets,
        }

    def _usage(self, reply: Reply) -> JSONObject:
        """Each prompt counts once."""
        choices, n = reply.choices, self._request.n
        by_prompt = (Reply(choices[start : start + n]) for start in range(0, len(choices), n))
        return usage_json(sum((part.usage for part in by_prompt), Usage()))


def _check(request: _Request, prompts: list[str]) -> None:
    if not (prompts and (all(prompts) or request.suffix)):
        raise fault("invalid_value", BODY.at("prompt"), "a prompt cannot be empty")
    if request.tools:
        raise fault("unsupported_parameter", BODY.at("tools"), "use /v1/chat/completions")
    if request.best_of > request.n:
        raise fault("unsupported_parameter", BODY.at("best_of"), "ask for 'n' choices instead")
    if request.echo and request.logprobs is not None:
        raise fault("unsupported_parameter", BODY.at("echo"), "a prompt's tokens are not scored")


def _ending(choice: Choice) -> JSONObject:
    return {"finish_reason": FINISH_REASONS.get(choice.ending, "stop")}
