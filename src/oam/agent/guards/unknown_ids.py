"""Against an id, address or path that the model has made up where it should have looked it up."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from oam.agent.guards.proposal import Proposal, Verdict
from oam.agent.guards.suggestions import either_of, lookups
from oam.core.calls import ToolCall
from oam.core.json import JSONObject, spaced
from oam.core.transcript import Calls, Output, results_so_far, texts_of
from oam.core.words import stems, words
from oam.families.signatures import signatures
from oam.families.step import Step
from oam.tools.tool import Tool

_ID_SUFFIXES = ("id", "ids")
"""How programmers mark a parameter as an identifier: `order_id`, `userId`."""
_ID_FORMATS = ("email", "uri", "uuid")
_ADDRESS_PATH_OR_CODE = re.compile(r"[^\s@]+@[^\s@]+|\S*/\S*\.\w+|[A-Za-z]+[-_]?\d{3,}")


class _Doubt(NamedTuple):
    parameter: str
    finding: str
    is_surely_wrong: bool
    """Even if no tool could return the right value. A path or an address may be meant as new."""


async def unknown_ids(proposal: Proposal) -> Verdict | None:
    step = proposal.step
    tools = {tool.name: tool for tool in step.enabled}
    doubts = {
        call.id: doubt
        for call in proposal.calls
        if call.name in tools and (doubt := await _first_doubt(call, tools[call.name], proposal))
    }
    doubted = tuple(call for call in proposal.calls if call.id in doubts)
    if not doubted:
        return None
    parameter, finding, is_surely_wrong = doubts[doubted[0].id]
    suppliers = await _suppliers(parameter, doubted[0], proposal)
    if not suppliers:
        if is_surely_wrong and step.mode == "allowed":
            return Verdict("handedBack", f"{finding} If you need it, ask for it.", advice="answer")
        return None
    sound = {call.name for call in proposal.calls if call not in doubted}
    if any(tool.name in sound for tool in suppliers):
        return Verdict("putOff", f"{finding} Another call may return it.", put_off=doubted)
    reason = f"{finding} Call {either_of(suppliers)} first to find it."
    return Verdict("handedBack", reason, advice="call")


async def _first_doubt(call: ToolCall, tool: Tool, proposal: Proposal) -> _Doubt | None:
    properties = tool.parameters.shape.get("properties", {})
    for parameter, given in call.arguments.items():
        node = properties.get(parameter, {})
        for value in given if isinstance(given, list) else [given]:
            if type(value) not in (str, int) or "enum" in node:
                continue
            if doubt := await _doubt(parameter, str(value), node, tool, proposal):
                return doubt
    return None


async def _doubt(
    parameter: str, value: str, node: JSONObject, tool: Tool, proposal: Proposal
) -> _Doubt | None:
    step, is_id = proposal.step, _has_id_suffix(parameter)
    is_placeholder = _is_placeholder(parameter, value)
    is_address = node.get("format") in _ID_FORMATS or _ADDRESS_PATH_OR_CODE.fullmatch(value)
    if not (is_id or is_placeholder or is_address):
        return None
    if not _stands_in(chain([step.instructions], texts_of(step.entries)), value):
        finding = f"The {parameter} for {tool.name} is not known yet."
        if not _stands_in([signatures(step.tools)], value):
            return _Doubt(parameter, finding, is_surely_wrong=is_id or is_placeholder)
        if is_id and _is_an_example(value, node):
            return _Doubt(parameter, finding, is_surely_wrong=False)
    # People call things by their names. A lookup that fails costs nothing, so it may be tried.
    is_from_a_program = _stands_in(chain([spaced(node)], _program_texts(step)), value)
    may_be_a_name = is_id and not _has_digit(value) and not is_from_a_program
    if may_be_a_name and await proposal.questions.changes_something(tool):
        finding = f"{spaced(value)} may be a name, and not the {parameter}."
        return _Doubt(parameter, finding, is_surely_wrong=False)
    return None


def _has_id_suffix(parameter: str) -> bool:
    return any(word in _ID_SUFFIXES for word in words(parameter)[-1:])


def _is_placeholder(parameter: str, value: str) -> bool:
    """It only echoes what is asked for: `your_city` or `<city>`, for `city`."""
    is_marked = "_" in value or value.startswith("<")
    return is_marked and " " not in value and set(words(parameter)) <= set(words(value))


def _is_an_example(value: str, node: JSONObject) -> bool:
    """The only code in its own description. Several would be a list to choose from."""
    if str(node.get("default")) == value:
        return False
    codes = [word for word in node.get("description", "").split() if _has_digit(word)]
    return len(codes) == 1 and _stands_in(codes, value)


def _has_digit(value: str) -> bool:
    return any(character.isdigit() for character in value)


def _stands_in(texts: Iterable[str], value: str) -> bool:
    """Whatever its case. In an id with digits, "A 17" and "A-17" are A17."""
    if _has_digit(value):
        spelled = r"[\W_]?".join(re.findall(r"[^\W\d_]+|\d+", value))
    else:
        spelled = re.escape(value)
    pattern = re.compile(rf"(?<![0-9a-z]){spelled}(?![0-9a-z])", re.IGNORECASE)
    return any(pattern.search(text) for text in texts)


def _program_texts(step: Step) -> Iterator[str]:
    """Those in which an id is surely one: calls that ran, results and instructions."""
    yield from texts_of([entry for entry in step.entries if isinstance(entry, Calls | Output)])
    yield step.instructions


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
