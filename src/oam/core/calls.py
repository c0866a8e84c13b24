"""A tool call, what it returned, and the record of the two."""

import os
from contextlib import suppress

from msgspec import Struct

from oam.core.json import JSON, JSONObject, dumps, loads, well_formed

NO_OUTPUT = "(no output)"


class ToolCall(Struct, frozen=True):
    id: str
    name: str
    arguments: JSONObject

    def openai_json(self) -> JSONObject:
        function = {"name": self.name, "arguments": dumps(self.arguments)}
        return {"id": self.id, "type": "function", "function": function}


class ToolOutput(Struct, frozen=True):
    """Text or a JSON value. An error is output too: the model reads it and goes on."""

    value: JSON
    is_error: bool = False

    @classmethod
    def from_text(cls, text: str) -> ToolOutput:
        """Text that is a JSON object or array becomes that value."""
        if text.lstrip().startswith(("{", "[")):
            with suppress(ValueError):
                return cls(loads(text))
        return cls(well_formed(text))

    @classmethod
    def from_python(cls, result: object) -> ToolOutput:
        """What a Python tool returned or raised."""
        if isinstance(result, ToolOutput):
            return result
        if isinstance(result, Exception):
            return cls.error(f"{type(result).__name__}: {result}")
        if isinstance(result, str | None):
            return cls(NO_OUTPUT if result is None else well_formed(result))
        from pydantic_core import to_json  # knows dataclasses, models, dates, sets and enums

        return cls(loads(to_json(result, fallback=str, inf_nan_mode="strings")))

    @classmethod
    def error(cls, message: str) -> ToolOutput:
        return cls(well_formed(message), is_error=True)

    @property
    def text(self) -> str:
        """What the model reads."""
        text = self.value if isinstance(self.value, str) else dumps(self.value)
        return f"Error: {text}" if self.is_error else text


class ToolRecord(Struct, frozen=True, rename="camel"):
    call: ToolCall
    output: JSON
    is_error: bool = False
    duration_seconds: float = 0


def new_call_id() -> str:
    return "call_" + os.urandom(12).hex()


def replayed_arguments(given: JSON) -> JSONObject:
    """Of a past call. One with broken arguments must not end a conversation for good."""
    try:
        value = loads(given or "{}") if isinstance(given, str) else given
    except ValueError:
        value = given
    return value if isinstance(value, dict) else {"arguments": value}
