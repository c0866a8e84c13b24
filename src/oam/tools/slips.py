"""Mistakes in a tool's definition that would cost it its arguments without a word."""

from oam.core.json import JSON, JSONObject, Place
from oam.core.spelling import check_spelling, likely_meant

_KEYS = ("type", "function", "name", "description", "x-oam")
_SCHEMA_KEYS = (
    "parameters",
    "input_schema",
    "inputSchema",
    "schema",
    "params",
    "arguments",
    "args",
)


def check_definition(definition: JSONObject, place: Place, schema_key: str = "parameters") -> None:
    """Flat, or with its members inside `function`. `schema_key` is this API's name."""
    if place.is_lenient:
        return
    if isinstance(inner := definition.get("function"), dict):
        check_spelling(definition, ("type", "function", "x-oam"), place)
        if definition.get(schema_key) and not inner.get(schema_key):
            raise place.at(schema_key).error('this key belongs inside "function"')
        definition, place = inner, place.at("function")
    check_spelling(definition, (*_KEYS, schema_key), place)
    schema: JSON = definition.get(schema_key)
    for key in definition if schema is None else ():
        if isinstance(definition[key], dict) and likely_meant(str(key), _SCHEMA_KEYS):
            raise place.at(key).error(f'name this key "{schema_key}"')
    for key in ("properties", "required"):
        if definition.get(key) and not (isinstance(schema, dict) and key in schema):
            raise place.at(key).error(f'this key belongs inside "{schema_key}"')
