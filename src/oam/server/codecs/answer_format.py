"""A chat request's schema, in OpenAI's spelling or in another server's."""

from collections.abc import Iterator
from typing import Any

from oam.core.json import JSON, JSONObject, Place, json_path, loads
from oam.schema.schema import Schema
from oam.schema.shape import ANY_OBJECT
from oam.server.codecs.fields import BODY, answer_schema, fault

_SCHEMAS = (
    ("response_format", "schema"),  # llama-server
    ("json_schema",),  # llama-server
    ("guided_json",),  # vLLM, before `structured_outputs`
    ("structured_outputs", "json"),
    ("nvext", "guided_json"),  # NVIDIA NIM
    ("format",),  # Ollama, where "json" stands for any object
)
_OTHER_CONSTRAINTS = (
    *((name,) for name in ("grammar", "regex", "ebnf")),
    *((f"guided_{name}",) for name in ("grammar", "regex", "choice")),
    *(("nvext", f"guided_{name}") for name in ("grammar", "regex", "choice")),
    *(("structured_outputs", name) for name in ("grammar", "regex", "choice", "structural_tag")),
)


def chat_schema(body: JSONObject) -> Schema[Any] | None:
    """Ignored, any of these fields would let through an answer that its sender cannot read."""
    for path in _OTHER_CONSTRAINTS:
        if _member(body, path):
            problem = "only a JSON schema can bind the answer; send one as 'response_format'"
            raise fault("unsupported_parameter", BODY.at(*path), problem)
    given = [*_schemas(body)]
    exact = [(schema, place) for schema, place in given if schema.document != ANY_OBJECT] or given
    if not exact:
        return None
    first, first_place = exact[0]
    for schema, place in exact:
        if schema.document != first.document:
            other = json_path(first_place.path).removeprefix("$.")
            raise fault("invalid_value", place, f"{other!r} holds another schema; send only one")
    return first


def _schemas(body: JSONObject) -> Iterator[tuple[Schema[Any], Place]]:
    usual, place = body.get("response_format"), BODY.at("response_format")
    is_flat = _member(usual, ("schema",)) is not None and not _member(usual, ("json_schema",))
    if not is_flat and (schema := answer_schema(usual, place, inside="json_schema")):
        yield schema, place
    if _member(body, ("structured_outputs", "json_object")):
        yield Schema(ANY_OBJECT), BODY.at("structured_outputs")
    for path in _SCHEMAS:
        if (document := _member(body, path)) not in (None, ""):
            place = BODY.at(*path)._replace(code="invalid_schema")
            yield Schema(_unquoted(document, place), place), place


def _unquoted(document: JSON, place: Place) -> JSON:
    if not isinstance(document, str):
        return document
    try:
        return ANY_OBJECT if document == "json" else loads(document)
    except ValueError as error:
        raise fault("invalid_schema", place, f"it is not valid JSON: {error}") from None


def _member(document: JSON, path: tuple[str, ...]) -> JSON:
    for key in path:
        document = document.get(key) if isinstance(document, dict) else None
    return document
