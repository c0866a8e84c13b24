"""What Ollama's /api/tags, /api/show and /api/ps say of a model."""

import hashlib
from datetime import UTC, datetime

from msgspec import Struct

from oam.core.json import JSONObject, well_formed
from oam.models.pool import LoadedModel
from oam.server.codecs.fields import BODY, fault, parse
from oam.server.listing import Offer
from oam.server.model_facts import Facts

API_VERSION = "0.24.0"
"""The release of Ollama that clients may take this for. They turn features on by it."""
_STARTED_AT = datetime.now(UTC)
_NEVER = datetime(2262, 1, 1, tzinfo=UTC)
"""Clients want a time, and nanoseconds in 64 bits reach no further."""


class _Show(Struct):
    model: str = ""
    name: str = ""


def shown_id(document: JSONObject) -> str:
    request = parse(document, _Show, BODY)
    if not (request.model or request.name):
        raise fault("missing_required_parameter", BODY.at("model"), "it is required")
    return request.model or request.name


def tag_json(offer: Offer) -> JSONObject:
    return _named(offer.id, offer.facts) | {"modified_at": _modified_at(offer)}


def show_json(offer: Offer) -> JSONObject:
    """Its context length is the window that it gets here, since clients fill that."""
    details = _details(offer.facts)
    family, numbers = details["family"], offer.facts.header.numbers if offer.facts else {}
    facts = {key: values[0] if len(values) == 1 else values for key, values in numbers.items()}
    ours = {
        "general.architecture": family,
        "general.basename": offer.name,
        f"{family}.context_length": offer.context_size,
    }
    return {
        "details": details,
        "model_info": facts | ours,
        "capabilities": _capabilities(offer),
        "modified_at": _modified_at(offer),
        **dict.fromkeys(("modelfile", "parameters", "template"), ""),
    }


def running_json(model_id: str, model: LoadedModel, facts: Facts) -> JSONObject:
    expires_at = datetime.fromtimestamp(model.expires_at, UTC) if model.expires_at else _NEVER
    state = {"size": model.size_bytes, "expires_at": expires_at}
    return _named(well_formed(model_id), facts) | state | {"context_length": model.context_size}


def _named(model_id: str, facts: Facts | None) -> JSONObject:
    """The digest tells models apart. It is not that of the whole file, which is slow to read."""
    identity = f"{facts.header.weights_digest} {facts.size_bytes}" if facts else model_id
    return {
        "name": model_id,
        "model": model_id,
        "size": facts.size_bytes if facts else 0,
        "digest": hashlib.sha256(identity.encode()).hexdigest(),
        "details": _details(facts),
    }


def _modified_at(offer: Offer) -> datetime:
    return offer.facts.modified_at if offer.facts else _STARTED_AT


def _details(facts: Facts | None) -> JSONObject:
    family = facts.header.architecture if facts else "unknown"
    return {
        "parent_model": "",
        "format": "gguf" if facts else "",
        "family": family,
        "families": [family],
        "parameter_size": facts.header.size_label if facts else "",
        "quantization_level": _quantization(facts) if facts else "",
    }


def _quantization(facts: Facts) -> str:
    from gguf import LlamaFileType

    given = facts.header.numbers.get("general.file_type")
    return next((t.name.partition("_")[2] for t in LlamaFileType if (t.value,) == given), "")


def _capabilities(offer: Offer) -> list[str]:
    if not (info := offer.info):
        return ["embedding"] if offer.kind == "an embedding model" else []
    return ["completion", "tools", *["vision"] * info.sees_images, *["thinking"] * info.thinks]
