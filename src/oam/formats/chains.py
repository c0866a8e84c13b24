"""Two-step work: which call needs another's result first, and which is still to come.

After a result, a small model's first token says little about whether it is done.
"""

import re
import zlib
from collections.abc import Sequence

from msgspec.structs import replace

from oam.core.calls import ToolCall
from oam.core.json import dumps
from oam.core.transcript import rounds_so_far
from oam.formats.evidence import Evidence, purpose, telling
from oam.formats.step import Step
from oam.formats.words import stems
from oam.tools.tool import Tool

_IDENTIFIERS = stems("id number reference")
_KNOWN_SHARE = 0.7
_INVENTED_SHARE = 0.3
_TAG_CHARS = 6
_NUMBER = re.compile(r"(?<![\w-])-?\d+(?:,\d{3})*(?:\.\d+)?")
_COMPARISON = re.compile(
    r"\bif\b[^.,;?]*?(?P<not>(?:not|n't|no) )?"
    r"(?:(?P<below>under|below|(?:less|lower|fewer) than)|over|above|(?:more|higher|greater) than)"
    rf" \W?(?P<limit>{_NUMBER.pattern})",
    re.IGNORECASE,
)
_IF_SO = re.compile(
    r"\bif (?:so|yes|there (?:is|are)(?! no)|you (?:do|have))\b(?! n[o'])", re.IGNORECASE
)
_NOTHING = re.compile(
    r"(?:no|not|none|nothing|false|null|0)\b(?![.,]\d)|\[\]$|\{\}$", re.IGNORECASE
)
_JOINING = frozenset(["and", "then", "if", "after", "afterwards", "also", "whatever", "wherever"])


def is_guess(call: ToolCall, tool: Tool, evidence: Evidence) -> bool:
    """A required argument comes from nowhere in the conversation."""
    return bool(_guessed(call, tool, evidence, below=_KNOWN_SHARE))


def is_identifier(parameter: str) -> bool:
    return bool(stems(parameter) & _IDENTIFIERS)


def supplies(source: Tool, target: Tool) -> bool:
    """`source` says that it gives something that `target` needs, and does not need it itself."""
    return any(_gives(source, name) for name in target.parameters.shape.get("required", ()))


def sources_first(call: ToolCall, step: Step) -> list[Tool]:
    """The tools, not yet called, that could give what `call` has guessed at."""
    evidence = Evidence(step)
    tool = next((tool for tool in step.enabled if tool.name == call.name), None)
    if tool is None:
        return []
    invented = _guessed(call, tool, evidence, below=_INVENTED_SHARE)
    names = invented + [
        name  # an id without a digit is a name in its place
        for name, value in call.arguments.items()
        if is_identifier(name) and not any(map(str.isdigit, dumps(value)))
    ]
    called = {call.name, *(result.name for result in evidence.results)}

    def could_give(other: Tool) -> bool:
        is_named = evidence.name_share(other) == 1 > evidence.name_share(tool)
        return any(_gives(other, name) for name in names) or bool(invented and is_named)

    return [other for other in step.enabled if other.name not in called and could_give(other)]


def putting_off(call: ToolCall, later: str) -> ToolCall:
    """Notes in the call's id that the tool `later` waits for its result.

    The id is the one thing that every client sends back, in this process or another.
    """
    return replace(call, id=call.id[:-_TAG_CHARS] + _tag(later))


def awaited(step: Step) -> list[Tool]:
    """After a result: the tools that were put off, or that the request also asks for."""
    evidence = Evidence(step)
    if step.mode != "allowed" or not evidence.results:
        return []
    if evidence.results[-1].text.startswith("Error") or _fails_condition(evidence):
        return []
    called = {result.name for result in evidence.results}
    uncalled = [tool for tool in step.enabled if tool.name not in called]
    tags = {result.call_id[-_TAG_CHARS:] for result in evidence.results}
    if put_off := [tool for tool in uncalled if _tag(tool.name) in tags]:
        return put_off
    if rounds_so_far(step.entries) > 1:
        return []
    done = [tool for tool in step.tools if tool.name in called]
    explained = stems(dumps([[*call.arguments.values()] for call in evidence.calls]))
    open_words = evidence.asked - explained.union(*map(purpose, done))
    done_names = telling(" ".join(called))
    returned = stems(" ".join(result.text for result in evidence.results))
    has_parts = not _JOINING.isdisjoint(evidence.words)

    def is_asked_for(tool: Tool) -> bool:
        required = tool.parameters.shape.get("required", ())
        is_fed = any(
            stems(name) <= returned or any(_gives(d, name) for d in done) for name in required
        )
        # "Book" in a request does not ask for `reserve_book(book_id)`; "reserve" does.
        topics = stems(" ".join(required))
        by_name = (telling(tool.name) - topics) & open_words
        by_purpose = (purpose(tool) - topics) & open_words
        is_named = evidence.name_share(tool) == 1 and not telling(tool.name) <= done_names
        if (by_name and is_fed) or (has_parts and (by_name or is_named)):
            return True
        return len(by_purpose) + has_parts + is_fed > 2

    fits = {
        tool: (len(purpose(tool) & open_words), evidence.name_share(tool))
        for tool in filter(is_asked_for, uncalled)
    }
    return [tool for tool, fit in fits.items() if fit == max(fits.values())]


def is_baseless(calls: Sequence[ToolCall], step: Step) -> bool:
    """An awaited tool was called with values from nowhere: the push has misled the model."""
    evidence, tools = Evidence(step), {tool.name: tool for tool in awaited(step)}
    return all(
        call.name in tools and _guessed(call, tools[call.name], evidence, below=_INVENTED_SHARE)
        for call in calls
    )


def _fails_condition(evidence: Evidence) -> bool:
    """For "if so" and "if it is under 18". The model itself goes on whatever the result."""
    result = evidence.results[-1].text
    if comparison := _COMPARISON.search(evidence.request):
        numbers = _NUMBER.findall(result)
        if len(numbers) != 1:
            return False
        value, limit = (float(text.replace(",", "")) for text in (numbers[0], comparison["limit"]))
        holds = value < limit if comparison["below"] else value > limit
        return holds == bool(comparison["not"])
    return bool(_IF_SO.search(evidence.request) and _NOTHING.match(result))


def _guessed(call: ToolCall, tool: Tool, evidence: Evidence, below: float) -> list[str]:
    shape = tool.parameters.shape
    guessed = []
    for name in shape.get("required", ()):
        value = call.arguments.get(name)
        if "enum" not in shape["properties"].get(name, {}) and not isinstance(value, bool):
            support = evidence.support(value, ignoring=frozenset(stems(name)))
            guessed += [name] * ((support or 0) < below)
    return guessed


def _gives(source: Tool, parameter: str) -> bool:
    wanted = stems(parameter)
    needs = map(stems, source.parameters.shape.get("required", ()))
    return bool(wanted) and wanted <= stems(source.description) and wanted not in needs


def _tag(name: str) -> str:
    return f"{zlib.crc32(name.encode()):08x}"[:_TAG_CHARS]
