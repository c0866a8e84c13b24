"""A tool, and the rules for a set of them."""

import functools
import re
import zlib
from collections.abc import Awaitable, Callable, Iterable, Sequence
from typing import Any, Literal

from oam.core.calls import ToolCall, ToolOutput
from oam.core.json import JSON, JSONObject, Place
from oam.schema.dialect import generation_schema, type_name
from oam.schema.schema import Schema
from oam.schema.shape import NOTES

RESPOND_DIRECTLY = "respond_directly"
"""The built-in call by which a model says, under `explicit`, that it needs no tool."""
ADVISED_TOOLS = 5
MAX_NAME_CHARS = 64
MAX_TOOLS = 1024

Run = Callable[[ToolCall], Awaitable[ToolOutput]]
Risk = Literal["none", "unknown", "destructive"]
"""A person is asked unless it is `none`. Where nobody can be, only `destructive` does not run."""
Gate = Callable[["Tool", ToolCall], Awaitable[str | None]]
"""Decides on a call of a tool with a risk: why it may not run, or None if it may."""


class Tool:
    """Something that the model may call. Without `run` it is external: a call pauses the turn.

    `parameters` is a JSON Schema for an object. With `confirm`, a call needs approval.
    `place` says where the definition came from.
    """

    output_may_be_cut = False
    """Its results are cut to the room that the window has left."""
    gate: Gate | None = None

    def __init__(
        self,
        name: str,
        description: str = "",
        parameters: JSON | Schema[Any] = None,
        run: Run | None = None,
        *,
        confirm: bool = False,
        place: Place | None = None,
        warnings: Sequence[str] = (),
    ) -> None:
        place = place or Place(f"tool {name!r}")
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", name) or len(name) > MAX_NAME_CHARS:
            raise place.at("name").error(
                f"{name!r} is not a tool name: use 1 to 64 letters, digits, '_', '.' or '-'"
            )
        if name == RESPOND_DIRECTLY:
            raise place.at("name").error(f"the name {name!r} is reserved")
        self.name = name
        self.own_name = name
        """What its server calls it, which may be no valid name here."""
        self.risk: Risk = "destructive" if confirm else "none"
        self.description = description
        self.run = run
        self.place = place
        self.parameters = arguments_schema(parameters, place.at("parameters"))
        undescribed = [] if description.strip() else ["no description; say when to use the tool"]
        self.warnings = (*undescribed, *warnings, *self.parameters.warnings)

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"

    @property
    def is_withdrawn(self) -> bool:
        """What runs it has gone, so it is no longer offered."""
        return False

    @property
    def takes_arguments(self) -> bool:
        shape = self.parameters.shape
        is_open = shape.get("additionalProperties") is not False or "patternProperties" in shape
        return is_open or bool(shape["properties"])

    @property
    def definition(self) -> JSONObject:
        """In OpenAI's form. It says nothing of how the tool runs."""
        return self.described_by(self.parameters.document)

    def described_by(self, parameters: JSON) -> JSONObject:
        function = {"name": self.name, "description": self.description, "parameters": parameters}
        return {"type": "function", "function": function}

    @property
    def generation_schema(self) -> JSONObject:
        return generation_schema(self.parameters.shape, f"{type_name(self.name)}Arguments")


def usable_name(name: str) -> str:
    """A name that is too long or reserved gets a stable stand-in."""
    if len(name) <= MAX_NAME_CHARS and name != RESPOND_DIRECTLY:
        return name
    return f"{name[9 - MAX_NAME_CHARS :]}_{zlib.crc32(name.encode()):08x}"


@functools.lru_cache(maxsize=4096)
def name_only(name: str) -> Tool:
    return Tool(name)


def arguments_schema(parameters: JSON | Schema[Any], place: Place) -> Schema[Any]:
    if isinstance(parameters, Schema):
        return parameters
    if not isinstance(parameters, dict | None):
        raise place.error("expected a JSON Schema object")
    document = parameters or {}
    # Arguments are an object whether or not the schema troubles to say so.
    schema: Schema[Any] = Schema({"type": "object"} | document, place)
    if any(b.get("type", "object") != "object" for b in schema.shape.get("anyOf", [schema.shape])):
        raise place.at("type").error("a tool's arguments must have the type 'object'")
    if document.keys() <= {"type", "properties", "required", "$schema", *NOTES}:
        # A tool that names no argument takes none, though its schema would let any pass.
        schema.shape["additionalProperties"] = False
    return schema


def checked_set(tools: Iterable[Tool]) -> tuple[Tool, ...]:
    named: dict[str, Tool] = {}
    for tool in tools:
        if tool.name in named:
            raise tool.place.at("name").error(f"duplicate tool name {tool.name!r}")
        if len(named) == MAX_TOOLS:
            raise tool.place.error(f"there are more than {MAX_TOOLS} tools")
        named[tool.name] = tool
    return tuple(named.values())


def set_warnings(tools: Sequence[Tool]) -> list[str]:
    warnings = [f"{tool.name}: {warning}" for tool in tools for warning in tool.warnings]
    if len(tools) > ADVISED_TOOLS:
        warnings.append(f"{len(tools)} tools: a small model chooses best among 3-{ADVISED_TOOLS}")
    return warnings
