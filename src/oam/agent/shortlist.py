"""Makes room for tools that would not fit the window, by showing some of them by name alone."""

import math
from collections import Counter

from msgspec.structs import replace

from oam.agent.trimming import most_that_fits
from oam.core.transcript import current_turn, request_text, rounds_so_far
from oam.core.words import stems
from oam.families.step import Step
from oam.models.model import Model
from oam.tools.tool import Tool

_LEAST_ROOM = 128


async def shortlisted(
    model: Model, step: Step, reserved: int, *, may_hide_history: bool = False
) -> Step:
    """`step` as it is, unless its tools take over half the window and it does not fit.

    The tools that the request speaks of most stay in full, and all stay callable.
    """
    size = model.info.context_size
    if len(step.tools) < 2 or await model.fits(step, size - min(_LEAST_ROOM, size // 8)):
        return step
    if may_hide_history:  # that goes first, so only the current turn counts
        turn = replace(step, entries=current_turn(step.entries))
        return replace(step, by_name=(await shortlisted(model, turn, reserved)).by_name)
    untooled = await model.count_tokens(replace(step, tools=()))
    if await model.count_tokens(step) - untooled <= size // 2:
        return step
    ranked = by_relevance(step)

    def showing(count: int) -> Step:
        return replace(step, by_name=frozenset(tool.name for tool in ranked[count:]))

    async def fits(count: int) -> bool:
        return await model.fits(showing(count), size - min(reserved, size // 4))

    shortened = showing(max(1, await most_that_fits(len(ranked), fits)))
    return shortened if await model.fits(shortened, size - 1) else step


def by_relevance(step: Step) -> list[Tool]:
    """A word counts for less the more tools it describes, and twice in a tool's name."""
    asked = stems(request_text(step.entries))
    matches = {tool.name: stems(f"{tool.name} {tool.description}") & asked for tool in step.tools}
    spread = Counter(word for words in matches.values() for word in words)
    called = {call.name for round_ in rounds_so_far(step.entries) for call in round_.calls}
    enabled = {tool.name for tool in step.enabled}

    def relevance(tool: Tool) -> tuple[bool, bool, float]:
        shared = [*matches[tool.name], *(stems(tool.name) & asked)]
        weight = sum(math.log((1 + len(matches)) / spread[word]) for word in shared)
        return tool.name in enabled, tool.name in called, weight

    return sorted(step.tools, key=relevance, reverse=True)
