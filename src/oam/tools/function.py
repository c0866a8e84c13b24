"""A typed Python function as a tool."""

import asyncio
import functools
import inspect
from collections.abc import Callable
from contextvars import copy_context
from typing import Annotated, Any, get_type_hints

from oam.core.background import workers
from oam.core.calls import ToolCall, ToolOutput
from oam.core.errors import OamError
from oam.schema.dialect import type_name
from oam.schema.python_types import as_schema
from oam.tools.tool import Tool


def function_tool(
    function: Callable[..., Any],
    *,
    name: str | None = None,
    description: str | None = None,
    confirm: bool = False,
) -> Tool:
    """The signature gives the schema, and the docstring the descriptions.

    A plain function runs on a worker thread. An exception becomes an error that the model reads.
    With `confirm`, each call needs approval.
    """
    import docstring_parser
    import pydantic  # slow to import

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
        values = vars(schema.accept(call.arguments)).values()
        named = dict(zip((parameter.name for parameter in parameters), values, strict=True))
        positional = [named.pop(p.name) for p in parameters if p.kind is p.POSITIONAL_ONLY]
        return ToolOutput.from_python(await call_function(function, *positional, **named))

    return Tool(name, description, schema, run, confirm=confirm)


async def call_function(function: Callable[..., Any], /, *positional: Any, **named: Any) -> Any:
    """A user's function: a plain one on a thread, and an async one on the loop."""
    work = functools.partial(copy_context().run, function, *positional, **named)
    result = await asyncio.get_running_loop().run_in_executor(workers(), work)
    return await result if inspect.isawaitable(result) else result


def _field(
    parameter: inspect.Parameter, hint: Any, notes: dict[str, str | None]
) -> tuple[Any, Any]:
    from pydantic import Field

    details: dict[str, Any] = {"validation_alias": parameter.name}
    if note := notes.get(parameter.name):
        details["description"] = " ".join(note.split())
    default = ... if parameter.default is parameter.empty else parameter.default
    return Annotated[hint, Field(**details)], default
