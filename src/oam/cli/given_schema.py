"""What follows `--schema`: a file, or the JSON itself."""

import os

from oam.core.files import parse_json
from oam.core.json import JSON, Place
from oam.schema.schema import Schema, load_schema


def is_inline(given: str) -> bool:
    return given.lstrip().startswith("{") and not os.path.exists(given)  # noqa: PTH110 (too long)


def read_schema(given: str) -> Schema[JSON]:
    if not is_inline(given):
        return load_schema(given)
    return Schema(parse_json(given, "--schema"), Place("--schema", code="invalid_schema"))
