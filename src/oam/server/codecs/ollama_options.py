"""Ollama's `options`, `think` and `keep_alive`."""

import math
import re
from typing import Annotated, Any

from msgspec import Meta, Struct

from oam.core.json import JSON, JSONObject
from oam.core.turn import Penalty
from oam.server.codecs.fields import BODY, Stops, effort_budget, fault, parse, stop_strings

_NEUTRAL = {"min_p": 0, "mirostat": 0, "repeat_penalty": 1, "tfs_z": 1, "typical_p": 1}
"""At these values the samplers that we lack would do nothing."""
_UNIT_SECONDS = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_TERM = rf"(\d{{1,18}}(?:\.\d*)?|\.\d+)({'|'.join(_UNIT_SECONDS)})"
_DURATION = re.compile(f"[+-]?(?:{_TERM}){{1,7}}")
_YEAR_SECONDS = 365 * 86_400


class _Options(Struct):
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    top_k: int = 0
    seed: Annotated[int, Meta(ge=-(2**63), le=2**63 - 1)] = -1
    num_predict: int = -1
    stop: Stops = []
    presence_penalty: Penalty = 0
    frequency_penalty: Penalty = 0


def read_options(document: JSONObject) -> dict[str, Any]:
    given = parse(document, _Options, BODY.at("options"))
    return {
        "temperature": given.temperature,
        "top_p": given.top_p,
        "top_k": given.top_k if given.top_k > 0 else None,
        "seed": None if given.seed == -1 else given.seed,
        "max_tokens": given.num_predict if given.num_predict > 0 else None,
        "stop": stop_strings(given.stop),
        "presence_penalty": given.presence_penalty,
        "frequency_penalty": given.frequency_penalty,
    }


def unapplied_options(document: JSONObject) -> tuple[str, ...]:
    """A warning, if there are any."""
    names = [
        name
        for name, value in document.items()
        if name not in _Options.__struct_fields__ and value not in (None, _NEUTRAL.get(name))
    ]
    return (f"these options are not applied: {', '.join(names)}",) if names else ()


def read_think(think: JSON) -> bool | int | None:
    return think if isinstance(think, bool) else effort_budget(think, BODY.at("think"))


def keep_alive_seconds(given: float | str | None) -> float | None:
    """Seconds, or a duration as Go writes it. A negative one is infinite."""
    if given is None:
        return None
    if not isinstance(given, str) or re.fullmatch(r"-?\d{1,18}", given):
        seconds = float(given)
    elif _DURATION.fullmatch(given):
        terms = re.findall(_TERM, given)
        seconds = sum(float(count) * _UNIT_SECONDS[unit] for count, unit in terms)
        seconds *= -1 if given.startswith("-") else 1
    else:
        problem = "expected seconds, or a duration such as '10m' or '1h30m'"
        raise fault("invalid_value", BODY.at("keep_alive"), problem)
    return seconds if 0 <= seconds < _YEAR_SECONDS else math.inf
