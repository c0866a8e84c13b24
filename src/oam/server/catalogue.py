"""The ids that the served model answers to."""

import time
from collections.abc import Mapping
from pathlib import Path

from oam.core.errors import OamError
from oam.core.json import JSONObject, well_formed
from oam.models.model import ModelInfo
from oam.models.scripted import SCRIPTED
from oam.server.errors import ApiError
from oam.server.exchange import DEFAULT_MODEL

_ALWAYS = (
    *("temperature", "top_p", "seed", "max_tokens", "max_completion_tokens", "stop", "n", "stream"),
    *("tools", "tool_choice", "parallel_tool_calls", "response_format"),
    *("x_context_strategy", "x_context_max_turns", "x_context_output_reserve"),
)
_SCORES = ("logprobs", "top_logprobs")
_THINKING = ("reasoning_effort", "thinking_budget_tokens")
_PENALTIES = ("presence_penalty", "frequency_penalty")


def unsupported_parameters(info: ModelInfo) -> tuple[str, ...]:
    return _SCORES * (not info.controls_decoding) + _PENALTIES * (not info.takes_penalties)


class Catalogue:
    def __init__(self, info: ModelInfo, aliases: Mapping[str, str], first_id: str) -> None:
        self.variant = well_formed(info.name)
        own = Path(self.variant).name if self.variant.startswith("/") else self.variant
        self._info = info
        self._created = int(time.time())
        self.ids = [DEFAULT_MODEL, "apple-foundationmodel", *([] if own == SCRIPTED else [own])]
        for alias, target in aliases.items():
            if target not in self.ids:
                known = ", ".join(self.ids)
                raise OamError(
                    "usage", f"--model-alias {alias}={target}: the target must be one of {known}"
                )
            self.ids.append(alias)
        self.ids = [*dict.fromkeys([first_id, *self.ids])]

    def check(self, model_id: str) -> None:
        if model_id not in self.ids:
            problem = f"The model {model_id!r} does not exist. Use one of: {', '.join(self.ids)}."
            raise ApiError(404, "model_not_found", f"{problem} --model-alias adds a name.", "model")

    def entry(self, model_id: str) -> JSONObject:
        self.check(model_id)
        unsupported = unsupported_parameters(self._info)
        optional = _THINKING * self._info.thinks + ("logit_bias",) * self._info.takes_logit_bias
        return {
            "id": model_id,
            "object": "model",
            "created": self._created,
            "owned_by": "oam",
            "context_window": self._info.context_size,
            "supported_parameters": [
                n for n in _ALWAYS + _SCORES + _PENALTIES + optional if n not in unsupported
            ],
            "unsupported_parameters": unsupported,
            "notes": f"Answered by {self.variant}.",
        } | ({} if model_id == DEFAULT_MODEL else {"parent": DEFAULT_MODEL})
