"""Gets a call out of a back end that can be held to a schema, but not to a tool choice."""

from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace

from oam.core.calls import ToolCall, new_call_id
from oam.core.errors import OamError
from oam.core.json import JSON
from oam.core.sampling import GREEDY
from oam.core.transcript import Prompt
from oam.core.words import paragraphs
from oam.families.plain import without_calls
from oam.families.signatures import signatures
from oam.families.step import Step
from oam.schema.schema import Schema
from oam.schema.shape import closed_object
from oam.tools.tool import RESPOND_DIRECTLY, Tool

Ask = Callable[[Step], Awaitable[JSON]]
"""Runs a step that has a schema and no tools, and returns the value; None if there is none."""

_TOOLS = "These tools can be used:\n{tools}"
_CHOOSE = "Which tool serves this request?"
_OR_DECLINE = f"If it needs no tool, or the results above are enough, choose {RESPOND_DIRECTLY}."
_CALL = "Choose the tool that serves this request, and give its arguments."
_ARGUMENTS = "Give the arguments with which the tool {name} serves this request."


async def guided_call(step: Step, ask: Ask) -> ToolCall:
    """First the name, then the arguments. Where the step allows it, `respond_directly` may win."""
    tools = {tool.name: tool for tool in step.enabled}
    may_decline = step.may_decline or step.mode == "allowed"
    names = [*tools, *[RESPOND_DIRECTLY] * may_decline]
    name = names[0]
    if len(names) > 1:
        request = f"{_CHOOSE} {_OR_DECLINE}" if may_decline else _CHOOSE
        choice = closed_object({"tool": {"type": "string", "enum": names}})
        answer = await ask(_asking(step, step.shown(step.enabled), request, Schema(choice)))
        chosen = answer.get("tool") if isinstance(answer, dict) else None
        if chosen is None and step.mode == "allowed":  # it answered in words instead
            chosen = RESPOND_DIRECTLY
        if chosen not in names:
            raise _no_call(f"the model chose none of {', '.join(names)}")
        name = chosen
    if name == RESPOND_DIRECTLY or not tools[name].takes_arguments:
        return ToolCall(new_call_id(), name, {})
    tool = tools[name]
    arguments = await ask(_asking(step, [tool], _ARGUMENTS.format(name=name), tool.parameters))
    if not isinstance(arguments, dict):
        raise _no_call(f"the arguments for {name} are not a JSON object")
    return ToolCall(new_call_id(), name, arguments)


async def keyed_call(step: Step, ask: Ask) -> ToolCall:
    """Name and arguments in one inference, as `{"name": {…}}`. No tool may use `$defs`."""
    branches = [closed_object({tool.name: tool.parameters.shape}) for tool in step.enabled]
    answer = await ask(_asking(step, step.enabled, _CALL, Schema({"anyOf": branches})))
    for tool in step.enabled if isinstance(answer, dict) else ():
        if isinstance(answer.get(tool.name), dict):
            return ToolCall(new_call_id(), tool.name, answer[tool.name])
    raise _no_call("the model named no tool")


def _asking(step: Step, tools: Sequence[Tool], request: str, schema: Schema[JSON]) -> Step:
    return replace(
        step,
        instructions=paragraphs(step.instructions, _TOOLS.format(tools=signatures(tools))),
        entries=without_calls([*step.entries, Prompt(request)]),
        tools=(),
        enabled=(),
        mode="disallowed",
        may_decline=False,
        schema=schema,
        rejection=None,
        sampling=step.sampling if step.sampling.is_set else GREEDY,
    )


def _no_call(reason: str) -> OamError:
    return OamError("generation_failed", f"no tool call could be had: {reason}")
