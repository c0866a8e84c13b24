"""The options that OpenAI's chat and text completions spell alike."""

import re
from typing import Annotated, Any

from msgspec import Meta, Struct

from oam.core.events import Usage
from oam.core.json import JSON, JSONObject
from oam.core.turn import Bias, Penalty
from oam.server.codecs.fields import BODY, Common, Stops, fault, parse, stop_strings

MAX_CHOICES = 128
DONE = "data: [DONE]\n\n"
FINISH_REASONS = {
    "calls": "tool_calls",
    "max_tokens": "length",
    "window": "length",
    "refusal": "content_filter",
}


class _StreamOptions(Struct):
    include_usage: bool = False


class Sampled(Common, kw_only=True):
    seed: int | None = None
    stop: Stops = []
    n: Annotated[int, Meta(ge=1, le=MAX_CHOICES)] = 1
    presence_penalty: Penalty = 0
    frequency_penalty: Penalty = 0
    logit_bias: JSON = None
    top_k: Annotated[int, Meta(ge=-1)] = 0
    stream_options: JSON = {}

    @property
    def sends_usage(self) -> bool:
        return parse(self.stream_options, _StreamOptions, BODY.at("stream_options")).include_usage

    def sampling(self) -> dict[str, Any]:
        if self.seed is not None and not -(2**63) <= self.seed < 2**64:
            raise fault("invalid_value", BODY.at("seed"), "it must fit in 64 bits")
        return {
            "seed": self.seed,
            "top_k": self.top_k if self.top_k > 0 else None,
            "logit_bias": _logit_bias(self.logit_bias),
            "presence_penalty": self.presence_penalty,
            "frequency_penalty": self.frequency_penalty,
            "stop": stop_strings(self.stop),
        }


def _logit_bias(document: JSON) -> tuple[tuple[int, float], ...]:
    place, pairs = BODY.at("logit_bias"), []
    for token, bias in parse(document or {}, JSONObject, place).items():
        if not re.fullmatch("[0-9]{1,9}", token):
            raise fault("invalid_value", place, f"{token!r} is not a token's id")
        pairs.append((int(token), place.at(token).convert(bias, Bias)))
    return tuple((token, bias) for token, bias in pairs if bias)


def usage_json(usage: Usage) -> JSONObject:
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.total_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_input_tokens},
        "completion_tokens_details": {"reasoning_tokens": usage.thought_tokens},
    }
