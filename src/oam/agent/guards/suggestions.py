"""The tools that a guard may point the model to. Those that the request speaks of come first."""

from collections.abc import Sequence

from oam.agent.guards.questions import Questions
from oam.agent.shortlist import by_relevance
from oam.families.step import Step
from oam.tools.tool import Tool

_MOST_ASKED_ABOUT = 8


async def lookups(step: Step, candidates: Sequence[Tool], questions: Questions) -> list[Tool]:
    return [tool for tool in _likeliest(step, candidates) if await questions.only_reads(tool)]


async def actions(step: Step, questions: Questions) -> list[Tool]:
    likeliest = _likeliest(step, step.enabled)
    return [tool for tool in likeliest if await questions.changes_something(tool)]


def either_of(tools: Sequence[Tool]) -> str:
    return " or ".join(tool.name for tool in tools)


def _likeliest(step: Step, candidates: Sequence[Tool]) -> list[Tool]:
    names = {tool.name for tool in candidates}
    return [tool for tool in by_relevance(step) if tool.name in names][:_MOST_ASKED_ABOUT]
