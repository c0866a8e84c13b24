"""Fitting a conversation into the window by hiding some of its history."""

from collections.abc import Awaitable, Callable, Sequence
from itertools import pairwise

from msgspec import Struct
from msgspec.structs import replace

from oam.agent.summary import summarize
from oam.core.strategy import Strategy
from oam.core.transcript import Answer, Calls, Entry, Output, Prompt, current_turn, turn_starts
from oam.formats.step import Step
from oam.models.estimate import estimated_input
from oam.models.model import Model, overflow_error

_FEWEST_TO_SUMMARIZE = 3
_STRIDES_IN_A_WINDOW = 3
_FRAME_TOKENS = 5
"""What a template puts around a message."""


class ContextPolicy(Struct, frozen=True):
    strategy: Strategy = "newest-first"
    max_messages: int | None = None
    """For `sliding-window`."""
    reserved_tokens: int = 512


async def entries_to_hide(model: Model, step: Step, history: Sequence[Entry], reserved: int) -> int:
    """Whole turns, oldest first, until `step` fits. It begins with `history`.

    Each new cut makes the model read all the rest again, so cuts lie far apart.
    """
    size = model.info.context_size
    limit = size - min(reserved, size // 2)
    if not history or await model.fits(step, limit):
        return 0
    cuts = _cuts(history, limit // _STRIDES_IN_A_WINDOW)[:0:-1]  # 0 has just been tried

    async def fits(turns: int) -> bool:
        return await model.fits(replace(step, entries=step.entries[cuts[turns] :]), limit)

    return cuts[await most_that_fits(len(cuts) - 1, fits)]


def _cuts(history: Sequence[Entry], stride_tokens: int) -> list[int]:
    """A stride apart, and then each of the last turns. Later turns do not move the earlier cuts."""
    starts = [0, *turn_starts(history)[1:], len(history)]
    cuts, tokens = list[int](), stride_tokens
    for start, end in pairwise(starts):
        if tokens >= stride_tokens:
            cuts, tokens = [*cuts, start], 0
        tokens += estimated_input(Step(entries=history[start:end])) + _FRAME_TOKENS * (end - start)
    return cuts + [start for start in starts if start > cuts[-1]]


async def fitted(
    model: Model, step: Step, policy: ContextPolicy, on_progress: Callable[[], None] = lambda: None
) -> tuple[list[Entry], int]:
    """The step's entries under a strategy, and how many messages that leaves out.

    The current turn always stays, and a call stays or goes with its results.
    """
    turn = current_turn(step.entries)
    groups = _groups(step.entries[: len(step.entries) - len(turn)])
    budget = model.info.context_size - policy.reserved_tokens

    def entries(kept: Sequence[list[Entry]]) -> list[Entry]:
        return [*(entry for group in kept for entry in group), *turn]

    async def size(kept: Sequence[list[Entry]]) -> int:
        return await model.count_tokens(replace(step, entries=entries(kept)))

    async def tail(limit: int, most: int) -> list[list[Entry]]:
        async def fits(count: int) -> bool:
            return await size(groups[len(groups) - count :]) <= limit

        return groups[len(groups) - await most_that_fits(most, fits) :]

    async def head_fits(count: int) -> bool:
        return await size(groups[:count]) <= budget

    needed = groups if policy.strategy == "strict" else []
    if await size(needed) > budget:
        raise await overflow_error(
            model, replace(step, entries=entries(needed)), policy.reserved_tokens
        )
    most = len(groups)
    if policy.strategy == "sliding-window" and policy.max_messages:
        room = policy.max_messages
        most = sum((room := room - _messages([group])) >= 0 for group in reversed(groups))
    if policy.strategy == "oldest-first":
        kept = groups[: await most_that_fits(most, head_fits)]
    else:
        kept = await tail(budget, most)

    is_worth_summarizing = len(kept) < len(groups) and _messages(groups) >= _FEWEST_TO_SUMMARIZE
    if policy.strategy == "summarize" and is_worth_summarizing:
        recent = await tail(budget // 2, len(kept))
        older = [entry for group in groups[: len(groups) - len(recent)] for entry in group]
        summary = await summarize(model, older, budget // 4, on_progress)
        if summary and await size([[Prompt(summary)], *recent]) <= budget:
            return entries([[Prompt(summary)], *recent]), _messages(groups) - _messages(recent)
    return entries(kept), _messages(groups) - _messages(kept)


async def most_that_fits(limit: int, fits: Callable[[int], Awaitable[bool]]) -> int:
    """The largest count up to `limit` that fits, or 0. Usually all of it does."""
    if not limit or await fits(limit):
        return limit
    low, high = 0, limit - 1
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if await fits(middle) else (low, middle - 1)
    return low


def _groups(history: Sequence[Entry]) -> list[list[Entry]]:
    groups: list[list[Entry]] = []
    for entry in history:
        follows_words = isinstance(entry, Calls) and groups and isinstance(groups[-1][-1], Answer)
        if follows_words or (groups and isinstance(entry, Output)):
            groups[-1].append(entry)
        else:
            groups.append([entry])
    return groups


def _messages(groups: Sequence[list[Entry]]) -> int:
    return sum(1 + sum(isinstance(entry, Output) for entry in group) for group in groups)
