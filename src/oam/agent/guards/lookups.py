"""Which tools a guard may point the model to: only those that change nothing."""

from collections.abc import Sequence

from oam.agent.guards.questions import Questions
from oam.agent.shortlist import by_relevance
from oam.families.step import Step
from oam.tools.tool import Tool

_MOST_ASKED_ABOUT = 8


async def lookups(step: Step, candidates: Sequence[Tool], questions: Questions) -> list[Tool]:
    """Those that the request speaks of most come first."""
    likeliest = [tool for tool in by_relevance(step) if tool in candidates][:_MOST_ASKED_ABOUT]
    return [tool for tool in likeliest if await questions.only_reads(tool)]
