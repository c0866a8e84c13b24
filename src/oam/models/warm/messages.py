"""What a caller and the warm process say to each other.

Both are one user's and run the same code (see `launch.py`), so they exchange pickles, as
multiprocessing does. A step then arrives with every field that it has.
"""

import functools
import io
import pickle
import struct
from pathlib import Path
from typing import Any, NamedTuple

from oam.core.json import Place
from oam.families.step import Step
from oam.schema.schema import Schema
from oam.tools.tool import Tool

HEADER = struct.Struct("<QQ")
"""The number of the request that a message belongs to, and its length."""


class Open(NamedTuple):
    """A connection's first request, answered with a `ModelInfo`. It holds the model to its end."""

    name: str
    path: Path
    context_size: int | None
    idle_seconds: int


class Run(NamedTuple):
    """Answered with each `Delta`, and the `StepEnd`."""

    step: Step


class Count(NamedTuple):
    step: Step


class Persist(NamedTuple):
    conversation: bool


class Cancel(NamedTuple):
    """Stops the request of the same number."""


class Notice(NamedTuple):
    """For the user. It may come at any time, and so may an exception, which ends its request."""

    text: str


def encoded(number: int, message: object) -> bytes:
    body = io.BytesIO()
    _Pickler(body).dump(message)
    return HEADER.pack(number, body.tell()) + body.getvalue()


def decoded(body: bytes) -> Any:
    return pickle.loads(body)


class _Pickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Of a tool, only what the model is shown: how it runs stays with the caller."""
        if isinstance(value, Tool):
            return Tool, (value.name, value.description, value.parameters)
        if isinstance(value, Schema):
            assert value.request is None
            return _schema, (pickle.dumps((value.document, value.shape)),)
        return NotImplemented


@functools.lru_cache(maxsize=2048)
def _schema(pickled: bytes) -> Schema[Any]:
    document, shape = pickle.loads(pickled)
    schema: Schema[Any] = Schema(document, Place("schema").leniently())
    schema.shape = shape
    return schema
