"""A turn's options as keyword arguments."""

import os
from collections.abc import Sequence
from typing import TypedDict

import msgspec
from msgspec.structs import asdict, fields

from oam.core.errors import OamError
from oam.core.images import Image
from oam.core.strategy import Strategy
from oam.core.turn import Options


class OptionChanges(TypedDict, total=False):
    tool_choice: str
    enabled_tools: Sequence[str] | None
    forced_tools: Sequence[str] | None
    parallel_tool_calls: bool
    max_tool_rounds: int
    max_tool_calls: int
    max_tokens: int | None
    think: bool | int | None
    temperature: float | None
    top_p: float | None
    top_k: int | None
    seed: int | None
    presence_penalty: float
    frequency_penalty: float
    logit_bias: Sequence[tuple[int, float]]
    top_logprobs: int | None
    scores_forced_tokens: bool
    stop: Sequence[str]
    trim_history: bool
    context_strategy: Strategy | None
    context_max_messages: int | None
    reserved_response_tokens: int
    max_attempts: int
    guards: Sequence[str] | None


class TurnChanges(OptionChanges, total=False):
    images: Sequence[str | os.PathLike[str] | bytes | Image]
    """Files, or their bytes, to go with the prompt."""


_TYPES = {field.name: field.type for field in fields(Options)}


def changed(options: Options, changes: OptionChanges) -> Options:
    values = asdict(options)
    for name, value in changes.items():
        if name not in _TYPES:
            raise TypeError(f"unknown option {name!r}; the options are {', '.join(_TYPES)}")
        try:
            values[name] = msgspec.convert(value, _TYPES[name])
        except msgspec.ValidationError as error:
            raise OamError("usage", f"{name}={value!r}: {error}") from None
    return Options(**values)
