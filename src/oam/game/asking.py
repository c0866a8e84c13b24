"""What NPCs, decisions and content share when they ask the model."""

from typing import Any

from oam.core.json import JSON, JSONObject, dumps, well_formed
from oam.schema.schema import Schema
from oam.tools.tool import Tool

BLOCKED = ("guardrail_violation", "refusal")


class Tolerant(Schema[Any]):
    """Holds a model to its shape, but accepts any object: the caller fills in what is missing.

    The caller also asks for it in its own words, so the prompt gets no outline.
    """

    def __init__(self, document: JSONObject) -> None:
        super().__init__(document)
        self.request = lambda _: ""

    def problem(self, value: JSON) -> str | None:
        return None if isinstance(value, dict) else "it is not an object"


def as_text(value: JSON) -> str:
    """Text as it is, and other JSON compactly."""
    if value is None:
        return ""
    return well_formed(value).strip() if isinstance(value, str) else dumps(value)


def runnable(tools: tuple[Tool, ...]) -> tuple[Tool, ...]:
    for tool in tools:
        if tool.run is None:
            raise tool.place.error(
                f"{tool.name!r} has no function to run; a game turn cannot pause"
            )
    return tools
