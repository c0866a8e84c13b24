"""Python types as schemas: dataclasses, pydantic models and all else that pydantic understands."""

from typing import Any

from oam.core.json import JSON, Place, dumps, json_path
from oam.schema.schema import Schema


def as_schema(given: Any, name: str = "schema") -> Schema[Any]:
    """A JSON Schema or a Python type, as a checked schema."""
    if isinstance(given, Schema):
        return given
    place = Place(name, code="invalid_schema")
    if isinstance(given, dict | bool):
        return Schema(given, place)

    import pydantic  # slow to import

    try:
        adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(given)
        document = adapter.json_schema()
    except (pydantic.PydanticUserError, NameError) as error:
        cause = str(error).partition("\n")[0]
        raise place.error(f"{given!r} has no JSON Schema: {cause}") from None

    def parse(value: JSON) -> Any:
        try:
            return adapter.validate_json(dumps(value))
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            raise ValueError(f"{json_path(first['loc'])}: {first['msg']}") from None

    return Schema(document, place.leniently(), parse)
