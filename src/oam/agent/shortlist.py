"""Makes room for tools that would not fit the window, by showing some of them by name alone."""

import math
from collections import Counter

from msgspec.structs import replace

from oam.agent.trimming import most_that_fits
from oam.formats.evidence import Evidence, purpose
from oam.formats.step import Step
from oam.models.model import Model
from oam.tools.tool import Tool

_LEAST_ROOM = 128


async def shortlisted(model: Model, step: Step, reserved: int) -> Step:
    """`step` as it is, unless its tools take over half the window and it does not fit.

    The tools that the request speaks of most stay in full, and all stay callable.
    """
    size = model.info.context_size
    if len(step.tools) < 2 or await model.fits(step, size - min(_LEAST_ROOM, size // 8)):
        return step
    untooled = await model.count_tokens(replace(step, tools=()))
    if await model.count_tokens(step) - untooled <= size // 2:
        return step
    ranked = _by_relevance(step)

    def showing(count: int) -> Step:
        return replace(step, by_name=frozenset(tool.name for tool in ranked[count:]))

    async def fits(count: int) -> bool:
        return await model.fits(showing(count), size - min(reserved, size // 4))

    shortened = showing(max(1, await most_that_fits(len(ranked), fits)))
    return shortened if await model.fits(shortened, size - 1) else step


def _by_relevance(step: Step) -> list[Tool]:
    """A word counts for less the more tools it describes."""
    evidence = Evidence(step)
    matches = {tool.name: purpose(tool) & evidence.asked for tool in step.tools}
    spread = Counter(word for words in matches.values() for word in words)
    called, enabled = {call.name for call in evidence.calls}, {t.name for t in step.enabled}

    def relevance(tool: Tool) -> tuple[bool, bool, float]:
        shared = sum(math.log(1 + len(matches) / spread[word]) for word in matches[tool.name])
        return tool.name in enabled, tool.name in called, shared + evidence.name_share(tool)

    return sorted(step.tools, key=relevance, reverse=True)
