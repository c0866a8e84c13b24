"""The Responses API's `input` items and `tools`."""

from typing import Literal

from msgspec import Struct

from oam.core.json import JSON, Place
from oam.server.codecs.fields import Typed, fault, joined, parse, parts_of
from oam.server.codecs.history import History
from oam.server.codecs.responses_store import Placed
from oam.server.codecs.toolbox import Toolbox, model_name
from oam.tools.slips import check_definition

_FREE_TEXT = {"type": "object", "properties": {"input": {"type": "string"}}, "required": ["input"]}


class _Item(Struct):
    type: str = "message"


class _Message(Struct):
    role: Literal["system", "developer", "user", "assistant"]
    content: JSON = None


class _Call(Struct):
    call_id: str
    name: str
    namespace: str | None = None
    arguments: JSON = "{}"
    input: str = ""


class _Output(Struct):
    call_id: str
    output: JSON = ""


class _Tool(Struct):
    name: str
    description: str = ""
    parameters: JSON = None
    format: JSON = None
    tools: list[JSON] = []


def read_items(items: list[Placed], history: History) -> None:
    for item, place in items:
        match kind := parse(item, _Item, place).type:
            case "message":
                message = parse(item, _Message, place)
                parts = parts_of(message.content, place.at("content"))
                if message.role == "user":
                    history.user(parts)
                else:
                    speak = history.assistant if message.role == "assistant" else history.system
                    speak(joined(parts))
            case "function_call" | "custom_tool_call":
                call = parse(item, _Call, place)
                arguments = call.arguments if kind == "function_call" else {"input": call.input}
                history.call(
                    call.call_id,
                    model_name(call.name, call.namespace),
                    arguments,
                    place.at("call_id"),
                )
            case "function_call_output" | "custom_tool_call_output":
                output = parse(item, _Output, place)
                history.result(
                    output.call_id, place.at("call_id"), output.output, place.at("output")
                )
            case _ if kind != "reasoning" and not kind.endswith(("_call", "_output")):
                raise fault(
                    "unsupported_parameter", place.at("type"), f"{kind!r} items are not supported"
                )


def read_tools(
    definitions: list[JSON], place: Place, toolbox: Toolbox, namespace: str | None = None
) -> set[str]:
    """Returns the names of the custom tools: those whose one argument is free text."""
    custom = set()
    for index, definition in enumerate(definitions):
        at = place.at(index)
        kind = parse(definition, Typed, at).type
        if kind not in ("function", "custom", "namespace"):
            toolbox.skip(kind)
            continue
        tool = parse(definition, _Tool, at)
        if kind == "namespace":
            custom |= read_tools(tool.tools, at.at("tools"), toolbox, tool.name)
        elif kind == "function":
            check_definition(definition, at)
            toolbox.add(tool.name, tool.description, tool.parameters, at, namespace=namespace)
        else:
            description = tool.description
            if isinstance(tool.format, dict) and (grammar := tool.format.get("definition")):
                description += f" The input must follow this grammar: {grammar}"
                toolbox.warnings.append(
                    f"{tool.name}: its grammar is shown to the model, not enforced"
                )
            custom.add(toolbox.add(tool.name, description, _FREE_TEXT, at, namespace=namespace))
    return custom
