"""A request's tools, under names that the model can use, and the choice among them."""

import functools
import re
from collections.abc import Sequence
from typing import Any

from oam.core.json import JSON, Place, dumps, loads
from oam.schema.schema import Schema
from oam.server.codecs.fields import fault
from oam.tools.tool import (
    MAX_TOOLS,
    Tool,
    arguments_schema,
    usable_name,
)

_REMEMBERED_CHARS = 16_000
_NAME = re.compile(r"[A-Za-z0-9_.-]{1,256}")


def model_name(name: str, namespace: str | None = None) -> str:
    """What the model calls a tool."""
    return usable_name(f"{namespace.rstrip('_')}__{name}" if namespace else name)


def _checked(parameters: JSON, place: Place) -> Schema[Any]:
    """A client sends the same tools with every request, so the small ones are remembered."""
    text = dumps(parameters)
    return (
        _remembered(text, place)
        if len(text) <= _REMEMBERED_CHARS
        else arguments_schema(parameters, place)
    )


@functools.lru_cache(maxsize=256)
def _remembered(text: str, place: Place) -> Schema[Any]:
    return arguments_schema(loads(text), place)


class Toolbox:
    def __init__(self) -> None:
        self.warnings: list[str] = []
        self._tools: dict[str, Tool] = {}
        self._client_names: dict[str, tuple[str, str | None]] = {}

    @property
    def tools(self) -> tuple[Tool, ...]:
        return tuple(self._tools.values())

    def add(
        self,
        name: str,
        description: str,
        parameters: JSON,
        place: Place,
        *,
        key: str = "parameters",
        namespace: str | None = None,
    ) -> str:
        """`key` is where `parameters` stand in the definition. Returns the model's name for it."""
        own = model_name(name, namespace)
        if not (_NAME.fullmatch(name) and _NAME.fullmatch(own)):
            problem = f"{name!r} is not a tool name: use letters, digits, '_', '.' or '-'"
            raise fault("invalid_value", place.at("name"), problem)
        if own in self._tools:
            raise fault("invalid_value", place.at("name"), f"duplicate tool name {name!r}")
        if len(self._tools) == MAX_TOOLS:
            raise fault("invalid_value", place, f"there are more than {MAX_TOOLS} tools")
        schema = _checked(parameters, place.at(key)._replace(code="invalid_schema"))
        self._tools[own] = Tool(own, description, schema)
        self._client_names[own] = name, namespace
        self.warnings += [f"{name}: {warning}" for warning in schema.warnings]
        return own

    def skip(self, kind: str) -> None:
        self.warnings.append(f"the hosted tool {kind!r} is not available here, and was skipped")

    def client_name(self, own: str) -> tuple[str, str | None]:
        """The name, and the namespace if it has one."""
        return self._client_names[own]

    def named(self, name: str, place: Place, namespace: str | None = None) -> str:
        own = model_name(name, namespace)
        matches = (
            [own]
            if own in self._tools
            else [k for k, v in self._client_names.items() if v[0] == name]
        )
        if len(matches) != 1:
            raise fault("unknown_tool", place, f"{name!r} is not one of the request's tools")
        return matches[0]


def choice_options(mode: JSON, place: Place, names: Sequence[str] | None = None) -> dict[str, Any]:
    """For a mode, and the tools that it is limited to."""
    if mode not in ("auto", "none", "required"):
        raise fault(
            "invalid_value", place, "expected auto, none, required, or an object that names tools"
        )
    if names is None:
        return {"tool_choice": mode}
    if mode == "required" and not names:
        raise fault("invalid_value", place, "a call is required, but no tool is allowed")
    return {"tool_choice": mode, "enabled_tools": tuple(names), "forced_tools": tuple(names)}
