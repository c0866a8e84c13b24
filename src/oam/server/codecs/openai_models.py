"""An entry of /v1/models."""

import time

from oam.core.json import JSONObject
from oam.models.model import ModelInfo
from oam.server.adapting import PENALTIES, SCORES, unsupported_parameters
from oam.server.exchange import DEFAULT_MODEL
from oam.server.listing import Offer

_ALWAYS = (
    *("temperature", "top_p", "seed", "max_tokens", "max_completion_tokens", "stop", "n", "stream"),
    *("tools", "tool_choice", "parallel_tool_calls", "response_format"),
    *("x_context_strategy", "x_context_max_turns", "x_context_output_reserve"),
)
_THINKING = ("reasoning_effort", "thinking_budget_tokens")
_TYPES = {"a language model": "chat", "an embedding model": "embedding", "a reranker": "rerank"}
_STARTED_AT = int(time.time())


def model_json(offer: Offer) -> JSONObject:
    entry: JSONObject = {
        "id": offer.id,
        "object": "model",
        "created": int(offer.facts.modified_at.timestamp()) if offer.facts else _STARTED_AT,
        "owned_by": "oam",
        "type": _TYPES[offer.kind],
        "context_window": offer.context_size,
        "notes": f"Answered by {offer.name}.",
    }
    if offer.is_default and offer.id != DEFAULT_MODEL:
        entry["parent"] = DEFAULT_MODEL
    return entry | (_parameters(offer.info) if offer.info else {})


def _parameters(info: ModelInfo) -> JSONObject:
    unsupported = unsupported_parameters(info)
    optional = _THINKING * info.thinks + ("logit_bias",) * info.takes_logit_bias
    names = _ALWAYS + SCORES + PENALTIES + optional
    return {
        "supported_parameters": [name for name in names if name not in unsupported],
        "unsupported_parameters": unsupported,
    }
