"""Native tools that only note their calls, so that the one tool loop can run them."""

import asyncio
import threading
import time
import typing
from collections.abc import Awaitable, Sequence
from contextlib import suppress
from typing import Any

import apple_fm_sdk as fm
from apple_fm_sdk.generation_property import Property

from oam.core.calls import ToolCall, new_call_id
from oam.core.json import JSONObject, loads
from oam.models.apple import repairs
from oam.models.apple.lowering import Lowered
from oam.schema.shape import definition_name, dereference
from oam.tools.tool import Tool

_SIBLING_SECONDS = 0.1
_SHORTEST_CALL_SECONDS = 0.05  # the result of a call that returns at once can get lost
_SCALARS = {"string": str, "integer": int, "number": float, "boolean": bool}
_LIMIT_GUIDES = {"minItems": "min_items", "maxItems": "max_items"}


class Inexpressible(Exception):
    """A native tool cannot have these parameters."""


class Capture:
    """Raises `Inexpressible` for unions, recursion, and arrays of booleans or of arrays."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._loop = asyncio.get_running_loop()
        self._calls: list[ToolCall] = []
        self._called = asyncio.Event()
        self._released = threading.Event()
        self.tools = [_Listener(tool, self) for tool in tools]

    async def run(self, response: Awaitable[str | None]) -> str | list[ToolCall]:
        """The answer, or the first round of calls."""
        responding = asyncio.ensure_future(response)
        listening = asyncio.create_task(self._called.wait())
        try:
            await asyncio.wait([responding, listening], return_when=asyncio.FIRST_COMPLETED)
            if not self._calls:
                return responding.result() or ""
            await asyncio.sleep(_SIBLING_SECONDS)
            return list(self._calls)
        finally:
            listening.cancel()
            responding.cancel()
            # A waiting call ignores the cancellation, and the SDK waits for it: release it next.
            self._loop.call_soon(self._released.set)
            repairs.retire(*self.tools)
            await asyncio.gather(responding, listening, return_exceptions=True)

    def note(self, call: ToolCall) -> None:
        """On the call's own thread. Returns once the response has been cancelled."""
        self._calls.append(call)
        with suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._called.set)
        time.sleep(_SHORTEST_CALL_SECONDS)
        self._released.wait()


class _Listener(fm.Tool):  # type: ignore[misc]
    def __init__(self, tool: Tool, capture: Capture) -> None:
        self.name, self.description = tool.name, tool.description.replace("\0", " ")
        self._capture = capture
        self._lowered = Lowered(tool.parameters.shape)
        if self._lowered.is_wrapped or "anyOf" in self._lowered.shape:
            raise Inexpressible
        self._schema = _Schemas(self._lowered.shape).root()
        super().__init__()

    @property
    def arguments_schema(self) -> Any:
        return self._schema

    async def call(self, args: Any) -> str:
        arguments = self._lowered.restored(loads(args.to_json(), last_key_wins=True))
        self._capture.note(ToolCall(new_call_id(), self.name, arguments))
        return "cancelled"


class _Optional:
    """The SDK looks for this word in a type's text, and from Python 3.14 `typing`'s lacks it."""

    def __init__(self, kind: Any) -> None:
        self.__origin__, self.__args__ = typing.Union, (kind, type(None))

    def __str__(self) -> str:
        return "Optional"


class _Schemas:
    """The SDK reads a type by its name, so each object gets a class of its own."""

    def __init__(self, shape: JSONObject) -> None:
        self._shape = shape
        self._nested: list[Any] = []
        self._named: dict[str, type | None] = {}

    def root(self) -> Any:
        properties = self._properties(self._shape)
        return fm.GenerationSchema(type("Arguments", (), {}), None, properties, self._nested)

    def _properties(self, node: JSONObject) -> list[Any]:
        properties = []
        for name, member in node["properties"].items():
            kind = self._type(member)
            kind = kind if name in node["required"] else _Optional(kind)
            guides = _guides(member)
            guides += map(fm.GenerationGuide.element, _guides(member.get("items", {})))
            properties.append(Property(name, kind, member.get("description"), guides))
        return properties

    def _type(self, node: JSONObject) -> Any:
        if "$ref" in node:
            if (name := definition_name(node)) not in self._named:
                self._named[name] = None
                self._named[name] = self._type(dereference(node, self._shape))
            if self._named[name] is None:
                raise Inexpressible
            return self._named[name]
        if "anyOf" in node or node.get("items", {}).get("type") in ("array", "boolean"):
            raise Inexpressible
        if "items" in node:
            return list[self._type(node["items"])]  # type: ignore[misc]
        if "properties" not in node:
            return _SCALARS[node["type"]]
        properties = self._properties(node)
        named = type(f"Part{len(self._nested)}", (), {})
        self._nested.append(fm.GenerationSchema(named, None, properties))
        return named


def _guides(node: JSONObject) -> list[Any]:
    guides = [fm.GenerationGuide.anyOf(node["enum"])] if "enum" in node else []
    for key in ("minimum", "maximum", *_LIMIT_GUIDES):
        if key in node:
            guides.append(getattr(fm.GenerationGuide, _LIMIT_GUIDES.get(key, key))(node[key]))
    return guides
