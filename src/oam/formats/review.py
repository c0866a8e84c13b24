"""Takes out of a small model's calls what nobody asked for.

Such a model fills in optional arguments, adds calls of neighbouring tools, and guesses at values
that an earlier call has yet to return. The conversation's own words tell these apart better than
the model's confidence does. Nothing is ever added or changed here, only left out or put off.
"""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from oam.core.calls import ToolCall
from oam.core.json import JSON, dumps
from oam.formats.chains import is_guess, is_identifier, putting_off, supplies
from oam.formats.evidence import Evidence, purpose, telling
from oam.formats.step import Step
from oam.formats.words import stems, words
from oam.tools.tool import Tool

_CONDITIONS = frozenset(["if", "unless", "depending", "provided"])
# Words that can call for an argument which shares no word with them: "don't really", "quietly".
_QUALIFIER = re.compile(
    r"no|not|never|without|except|only|just|t|\w{3,}(?:ly|est)|today|tonight|tomorrow|yesterday"
    r"|next|ago|weekend|(?:mon|tues|wednes|thurs|fri|satur|sun)day|morning|afternoon|evening"
)
_REPEATS = re.compile(r"twice|times|two|three|four|five|[2-9]")


def reviewed(calls: Sequence[ToolCall], step: Step) -> list[ToolCall]:
    """Never empty."""
    evidence, tools = Evidence(step), {tool.name: tool for tool in step.enabled}
    if any(call.name not in tools for call in calls):
        return list(calls)
    kept: list[ToolCall] = []
    for call in (_without_unasked(call, tools[call.name], evidence) for call in calls):
        if not any(_repeats(call, earlier, evidence) for earlier in kept):
            kept.append(call)
    is_mixed = len({call.name for call in kept}) > 1
    return _ready(kept, tools, evidence) if is_mixed else kept


def _repeats(call: ToolCall, earlier: ToolCall, evidence: Evidence) -> bool:
    """The same call again, or with an option added, where the request counts nothing."""
    if call.name != earlier.name or any(
        call.arguments.get(name, ()) != value for name, value in earlier.arguments.items()
    ):
        return False
    if added := call.arguments.keys() - earlier.arguments.keys():
        values = stems(dumps([call.arguments[name] for name in added])) - _values([earlier])
        return evidence.is_english() and evidence.asked.isdisjoint(values | stems(" ".join(added)))
    return not {word for word in evidence.words if _REPEATS.fullmatch(word)} - _values([call])


def _without_unasked(call: ToolCall, tool: Tool, evidence: Evidence) -> ToolCall:
    shape = tool.parameters.shape
    required = [call.arguments.get(name) for name in shape.get("required", ())]
    used = set(words(f"{tool.name} {dumps(required)}"))
    qualifiers = {*filter(_QUALIFIER.fullmatch, evidence.words)} - used
    if qualifiers - set(words(tool.description)) or not evidence.is_english(apart_from=used):
        return call

    def is_asked(name: str, value: JSON) -> bool:
        node = shape.get("properties", {}).get(name)
        if node is None or name in shape["required"] or node.get("default", ()) == value:
            return True
        if (evidence.support(value) or 0) > 1 / 2:
            return True
        described = stems(node.get("description", ""))
        if type(value) in (int, float) and not ("enum" in node or stems(name) & evidence.said):
            # A number from nowhere, unless the description says what it stands for.
            described = described if stems(repr(value)) <= described else set()
        if isinstance(value, bool):
            return bool((stems(name) | (described - purpose(tool))) & evidence.said)
        return bool(((stems(name) | described) - purpose(tool)) & evidence.said)

    arguments = {name: value for name, value in call.arguments.items() if is_asked(name, value)}
    return call if tool.parameters.problem(arguments) else replace(call, arguments=arguments)


def _ready(calls: list[ToolCall], tools: dict[str, Tool], evidence: Evidence) -> list[ToolCall]:
    """Of calls to several tools, those that are wanted and need no result first."""
    ready = [c for c in calls if not is_guess(c, tools[c.name], evidence)] or calls[:1]
    ready = [c for n, c in enumerate(ready) if not _borrows(c, ready[:n], tools)]

    def is_wanted(call: ToolCall) -> bool:
        others = [other for other in ready if other.name != call.name]
        theirs = _values(others).union(*(purpose(tools[other.name]) for other in others))
        own = (purpose(tools[call.name]) | _values([call])) - theirs
        own |= telling(call.name) - telling(" ".join(other.name for other in others))
        return bool(own & evidence.asked) or (not call.arguments and "and" in evidence.words)

    if evidence.is_english():
        ready = [*filter(is_wanted, ready)] or [c for c in ready if c.name == ready[0].name]
    first = ready[0]
    is_conditional = not _CONDITIONS.isdisjoint(evidence.words)
    now = [call for call in ready if call.name == first.name or not is_conditional]
    later = [
        call.name
        for call in calls
        if all(call.name != other.name for other in now)
        and (call in ready or supplies(tools[first.name], tools[call.name]))
    ]
    return [putting_off(first, later[0]), *now[1:]] if later else now


def _borrows(call: ToolCall, earlier: Sequence[ToolCall], tools: dict[str, Tool]) -> bool:
    """It passes another tool's argument off as something else: a title as an id."""
    tool = tools[call.name]
    own = purpose(tool) | stems(" ".join(call.arguments))
    return any(
        name != other_name and isinstance(value, str) and rest and rest <= stems(dumps(given))
        for name, value in call.arguments.items()
        for rest in [stems(dumps(value)) - own]
        for other in earlier
        if other.name != call.name and (is_identifier(name) or supplies(tools[other.name], tool))
        for other_name, given in other.arguments.items()
        if stems(name).isdisjoint(stems(other_name))
    )


def _values(calls: Sequence[ToolCall]) -> set[str]:
    return stems(dumps([[*call.arguments.values()] for call in calls]))
