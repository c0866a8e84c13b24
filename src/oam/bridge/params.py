"""Reads the parameters that several methods share."""

from collections.abc import Callable, Iterable
from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

from oam.bridge.errors import RpcError
from oam.core.errors import BadValue
from oam.core.json import JSON, JSONObject, Place, json_path, loads
from oam.game.options import Seconds
from oam.schema.references import pointer
from oam.schema.schema import Schema
from oam.tools.slips import check_definition
from oam.tools.tool import Tool, arguments_schema, checked_set

PARAMS = Place("params")
Id = Annotated[str, Meta(min_length=1, max_length=128, pattern=r"\A[^\x00-\x1f\x7f-\x9f]*\Z")]


def unknown_keys(
    document: JSON, shape: type[Struct], where: str = "", *, also: Iterable[str] = ()
) -> list[str]:
    known = {*shape.__struct_encode_fields__, *also}
    keys = document if isinstance(document, dict) else ()
    prefix = f"{where}." if where else ""
    return [f"the unknown key '{prefix}{key}' is ignored" for key in keys if key not in known]


def with_warnings(result: JSONObject, warnings: list[str]) -> JSONObject:
    return result | {"warnings": warnings} if warnings else result


def read_schema(
    given: JSON, place: Place, make: Callable[[JSON, Place], Schema[Any]] = Schema
) -> Schema[Any]:
    """From JSON, or from JSON text."""
    parameter = json_path(place.path)[2:]
    try:
        return make(
            loads(given) if isinstance(given, str) else given,
            Place(parameter).leniently(place.is_lenient),
        )
    except BadValue as error:
        where, problem = pointer(error.steps), error.problem
    except ValueError as error:
        where, problem = "#", f"it is not JSON ({error})"
    message = f"'{parameter}': {where}: {problem}"
    raise RpcError("invalid_schema", message, path=parameter, schemaPath=where)


class _Function(Struct, rename="camel"):
    name: str
    description: str = ""
    parameters: JSON = None
    execution: Literal["client"] = "client"
    timeout_seconds: Seconds | None = None


class _Wrapper(Struct):
    type: Literal["function"] = "function"
    function: JSONObject | None = None


class ClientTool(Tool):
    """One that the game runs."""

    timeout_seconds: float | None = None


def read_tools(definitions: JSON, place: Place) -> tuple[ClientTool, ...]:
    tools = []
    for index, definition in enumerate(place.convert(definitions, list[JSONObject])):
        at = place.at(index)
        if (inner := at.read(definition, _Wrapper).function) is not None:
            definition, at = definition | inner, at.at("function")
        function = at.read(definition, _Function)
        check_definition(definition | {"function": None}, at)
        parameters = read_schema(function.parameters, at.at("parameters"), arguments_schema)
        tools.append(ClientTool(function.name, function.description, parameters, place=at))
        tools[-1].timeout_seconds = function.timeout_seconds
    checked_set(tools)
    return tuple(tools)
