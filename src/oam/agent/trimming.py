"""Fitting a conversation into the window by hiding some of its history."""

from collections.abc import Awaitable, Callable, Sequence
from itertools import accumulate, chain, pairwise
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from oam.agent.summary import summarize
from oam.core.strategy import Strategy
from oam.core.transcript import Answer, Calls, Entry, Output, Prompt, current_turn, turn_starts
from oam.families.step import Step
from oam.models.estimate import estimated_input
from oam.models.model import Model, overflow_error

_FEWEST_TO_SUMMARIZE = 3
_STRIDES_IN_A_WINDOW = 3
_FRAME_TOKENS = 5
"""What a template puts around a message."""

Group = Sequence[Entry]
"""Entries that stay or go together."""


class ContextPolicy(Struct, frozen=True):
    strategy: Strategy | None = "newest-first"
    """None hides old turns several at a time, since each new cut is read again from there on."""
    max_messages: int | None = None
    """For `sliding-window`."""
    reserved_tokens: int = 512


class Trimmed(NamedTuple):
    history: list[Entry]
    """What is shown before the current turn, which always stays."""
    left_out: int
    """In messages."""


async def trimmed(
    model: Model, step: Step, policy: ContextPolicy, on_progress: Callable[[], None]
) -> Trimmed:
    turn = current_turn(step.entries)
    history = step.entries[: len(step.entries) - len(turn)]
    window = model.info.context_size
    if policy.strategy is None:
        budget = window - min(policy.reserved_tokens, window // 2)
        if not history or await model.fits(step, budget):
            return Trimmed(list(history), 0)
        groups = _strides(history, budget // _STRIDES_IN_A_WINDOW)
    else:
        budget = window - policy.reserved_tokens
        is_capped = policy.strategy == "sliding-window" and policy.max_messages
        if not is_capped and await model.count_tokens(step) <= budget:
            return Trimmed(list(history), 0)
        groups = _message_groups(history)

    def showing(kept: Sequence[Group]) -> Step:
        return replace(step, entries=[*chain(*kept), *turn])

    async def fit(kept: Sequence[Group], limit: int = budget) -> bool:
        if policy.strategy is None:  # only a strategy binds a model that has no real window
            return await model.fits(showing(kept), limit)
        return await model.count_tokens(showing(kept)) <= limit

    async def newest(most: int, limit: int = budget) -> list[Group]:
        count = await most_that_fits(most, lambda count: fit(_last(groups, count), limit))
        return _last(groups, count)

    needed = groups if policy.strategy == "strict" else []
    if policy.strategy and not await fit(needed):
        raise await overflow_error(model, showing(needed), policy.reserved_tokens)
    if policy.strategy == "oldest-first":
        kept = groups[: await most_that_fits(len(groups), lambda count: fit(groups[:count]))]
    elif policy.strategy == "sliding-window" and policy.max_messages:
        kept = await newest(_groups_within(groups, policy.max_messages))
    else:
        kept = await newest(len(groups))

    summary: list[Entry] = []
    is_worth_summarizing = len(kept) < len(groups) and _messages(groups) >= _FEWEST_TO_SUMMARIZE
    if policy.strategy == "summarize" and is_worth_summarizing:
        recent = await newest(len(kept), budget // 2)
        older = [*chain(*groups[: len(groups) - len(recent)])]
        text = await summarize(model, older, budget // 4, on_progress)
        if text and await fit([[Prompt(text)], *recent]):
            summary, kept = [Prompt(text)], recent
    return Trimmed([*summary, *chain(*kept)], _messages(groups) - _messages(kept))


async def most_that_fits(limit: int, fits: Callable[[int], Awaitable[bool]]) -> int:
    """The largest count up to `limit` that fits, or 0. Usually all of it does."""
    if not limit or await fits(limit):
        return limit
    low, high = 0, limit - 1
    while low < high:
        middle = (low + high + 1) // 2
        if await fits(middle):
            low = middle
        else:
            high = middle - 1
    return low


def _last(groups: list[Group], count: int) -> list[Group]:
    return groups[len(groups) - count :]


def _strides(history: Sequence[Entry], stride_tokens: int) -> list[Group]:
    """Whole turns, a stride at a time and then one by one. Later turns move no earlier cut."""
    starts = [0, *turn_starts(history)[1:], len(history)]
    cuts, tokens = [0], 0
    for start, end in pairwise(starts):
        if tokens >= stride_tokens:
            cuts.append(start)
            tokens = 0
        tokens += estimated_input(Step(entries=history[start:end])) + _FRAME_TOKENS * (end - start)
    cuts += [start for start in starts if start > cuts[-1]]
    return [history[start:end] for start, end in pairwise(cuts)]


def _message_groups(history: Sequence[Entry]) -> list[Group]:
    """Each message, but a round's calls with the words before them and the results after."""
    groups: list[list[Entry]] = []
    for entry in history:
        if groups and (isinstance(entry, Output) or _is_one_message(groups[-1][-1], entry)):
            groups[-1].append(entry)
        else:
            groups.append([entry])
    return [*groups]


def _groups_within(groups: Sequence[Group], max_messages: int) -> int:
    """How many of the last groups hold no more messages than this."""
    totals = accumulate(_messages([group]) for group in reversed(groups))
    return sum(1 for total in totals if total <= max_messages)


def _messages(groups: Sequence[Group]) -> int:
    entries = [*chain(*groups)]
    return len(entries) - sum(1 for pair in pairwise(entries) if _is_one_message(*pair))


def _is_one_message(first: Entry, second: Entry) -> bool:
    return isinstance(first, Answer) and isinstance(second, Calls)
