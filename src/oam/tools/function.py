"""A typed Python function as a tool."""

import asyncio
import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_type_hints

import docstring_parser
import pydantic
import pydantic_core

from oam.core.calls import ToolCall, ToolOutput, well_formed
from oam.core.errors import OamError
from oam.schema.dialect import type_name
from oam.schema.python_types import as_schema
from oam.tools.tool import Tool


def function_tool(
    function: Callable[..., Any], *, name: str | None = None, description: str | None = None
) -> Tool:
    """The signature gives the schema, and the docstring the descriptions.

    A plain function runs on a worker thread. An exception becomes an error that the model reads.
    """
    described = function.func if isinstance(function, functools.partial) else function
    name = name or getattr(described, "__name__", type(described).__name__)
    docstring = docstring_parser.parse(inspect.getdoc(described) or "")
    if description is None:
        paragraphs = (docstring.short_description, docstring.long_description)
        description = " ".join(" ".join(filter(None, paragraphs)).split())
    notes = {param.arg_name: param.description for param in docstring.params}

    bound = function.keywords if isinstance(function, functools.partial) else {}
    parameters = [
        parameter
        for parameter in inspect.signature(function).parameters.values()
        if parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
        and parameter.name not in bound
    ]
    try:
        annotated = described if inspect.isroutine(described) else type(described).__call__
        hints = get_type_hints(annotated, include_extras=True)
        # Fields get neutral names, as a parameter's own may clash with one of pydantic's.
        fields: dict[str, Any] = {
            f"field_{index}": _field(parameter, hints.get(parameter.name, Any), notes)
            for index, parameter in enumerate(parameters)
        }
        arguments_type = pydantic.create_model(
            f"{type_name(name)}Arguments", __config__={"extra": "forbid"}, **fields
        )
    except (pydantic.PydanticUserError, NameError) as error:
        cause = str(error).partition("\n")[0]
        raise OamError("invalid_schema", f"tool {name!r}: a parameter's type: {cause}") from None
    schema = as_schema(arguments_type, f"tool {name!r}")

    async def run(call: ToolCall) -> ToolOutput:
        try:
            values = zip(parameters, vars(schema.accept(call.arguments)).values(), strict=True)
            positional, named = [], {}
            for parameter, value in values:
                if parameter.kind is parameter.POSITIONAL_ONLY:
                    positional.append(value)
                else:
                    named[parameter.name] = value
            result = await asyncio.to_thread(function, *positional, **named)
            return as_output(await result if inspect.isawaitable(result) else result)
        except Exception as error:
            return as_output(error)

    return Tool(name, description, schema, run)


def _field(
    parameter: inspect.Parameter, hint: Any, notes: dict[str, str | None]
) -> tuple[Any, Any]:
    details: dict[str, Any] = {"validation_alias": parameter.name}
    if note := notes.get(parameter.name):
        details["description"] = " ".join(note.split())
    default = ... if parameter.default is parameter.empty else parameter.default
    return Annotated[hint, pydantic.Field(**details)], default


def as_output(result: object) -> ToolOutput:
    """What a Python tool returned or raised, as output for the model."""
    if isinstance(result, ToolOutput):
        return result
    if isinstance(result, Exception):
        return ToolOutput.error(f"{type(result).__name__}: {result}")
    if isinstance(result, str):
        return ToolOutput(well_formed(result))
    if result is None:
        return ToolOutput("(no output)")
    return ToolOutput(pydantic_core.to_jsonable_python(result, fallback=str, inf_nan_mode="strings"))
