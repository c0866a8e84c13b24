"""Against an id, address or path that the model has made up where it should have looked it up."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from oam.agent.guards.lookups import lookups
from oam.agent.guards.proposal import Proposal, Verdict
from oam.core.calls import ToolCall
from oam.core.json import JSON, JSONObject, spaced
from oam.core.transcript import Calls, Foreign, results_so_far
from oam.core.words import stems, words
from oam.families.signatures import signatures
from oam.families.step import Step
from oam.tools.tool import Tool

_ID_SUFFIXES = ("id", "ids")
"""How programmers mark a parameter as an identifier: `order_id`, `userId`."""
_ID_FORMATS = ("email", "uri", "uuid")
_ADDRESS_OR_PATH = re.compile(r"[^\s@]+@[^\s@]+|\S*/\S*\.\w+")


class _Unknown(NamedTuple):
    parameter: str
    value: JSON


async def unknown_ids(proposal: Proposal) -> Verdict | None:
    step = proposal.step
    tools = {tool.name: tool for tool in step.enabled}
    unknown = {
        call.id: found
        for call in proposal.calls
        if call.name in tools and (found := _first_unknown(call, tools[call.name], step))
    }
    doubted = tuple(call for call in proposal.calls if call.id in unknown)
    if not doubted:
        return None
    parameter, value = unknown[doubted[0].id]
    finding = f"The {parameter} {spaced(value)} stands nowhere in the conversation."
    suppliers = await _suppliers(parameter, doubted[0], proposal)
    if not suppliers:
        # A path or an address may be meant to be new; an id hardly ever.
        if _has_id_suffix(parameter) and step.mode == "allowed":
            return Verdict("handedBack", f"{finding} If you do not know it, ask the user.")
        return None
    sound = {call.name for call in proposal.calls if call not in doubted}
    if any(tool.name in sound for tool in suppliers):
        return Verdict("putOff", f"{finding} Another call may return it.", put_off=doubted)
    names = " or ".join(tool.name for tool in suppliers)
    return Verdict("handedBack", f"{finding} Call {names} first to find it.", suggests_a_call=True)


def _first_unknown(call: ToolCall, tool: Tool, step: Step) -> _Unknown | None:
    properties = tool.parameters.shape.get("properties", {})
    for parameter, given in call.arguments.items():
        for value in given if isinstance(given, list) else [given]:
            is_id = _is_identifier(parameter, value, properties.get(parameter, {}))
            if is_id and not _is_known(str(value), step):
                return _Unknown(parameter, value)
    return None


def _is_identifier(parameter: str, value: JSON, node: JSONObject) -> bool:
    if type(value) not in (str, int) or "enum" in node:
        return False
    if _has_id_suffix(parameter) or node.get("format") in _ID_FORMATS:
        return True
    return bool(_ADDRESS_OR_PATH.fullmatch(str(value)))


def _has_id_suffix(parameter: str) -> bool:
    return any(word in _ID_SUFFIXES for word in words(parameter)[-1:])


def _is_known(value: str, step: Step) -> bool:
    """Whatever its case. In an id with digits, "A 17" and "A-17" are A17."""
    if any(character.isdigit() for character in value):
        spelled = r"[\W_]?".join(re.findall(r"[^\W\d_]+|\d+", value))
    else:
        spelled = re.escape(value)
    pattern = re.compile(rf"(?<![0-9a-z]){spelled}(?![0-9a-z])", re.IGNORECASE)
    return any(pattern.search(text) for text in _texts(step))


def _texts(step: Step) -> Iterator[str]:
    """All that the model has read, the latest first."""
    for entry in reversed(step.entries):
        if isinstance(entry, Calls):
            yield spaced([call.arguments for call in entry.calls])
        elif not isinstance(entry, Foreign):
            yield entry.text
    yield step.instructions
    yield signatures(step.tools)


async def _suppliers(parameter: str, call: ToolCall, proposal: Proposal) -> list[Tool]:
    """Lookups not yet made that do not need the value: those that name it, or else all."""
    step = proposal.step
    called = {call.name, *(result.name for result in results_so_far(step.entries))}
    candidates = [
        tool
        for tool in step.enabled
        if tool.name not in called and parameter not in tool.parameters.shape.get("required", ())
    ]
    topic = stems(parameter) - {*_ID_SUFFIXES}
    naming = [tool for tool in candidates if topic & stems(f"{tool.name} {tool.description}")]
    return await lookups(step, naming, proposal.questions) or await lookups(
        step, candidates, proposal.questions
    )
