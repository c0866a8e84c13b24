"""Hides old turns when a conversation outgrows the window."""

from collections.abc import Sequence

from msgspec.structs import replace

from oam.core.transcript import Entry, turn_starts
from oam.formats.step import Step
from oam.models.model import Model


async def entries_to_hide(model: Model, step: Step, history: Sequence[Entry], reserved: int) -> int:
    """The fewest whole turns, oldest first, that make `step` fit. It begins with `history`."""
    size = model.info.context_size
    limit = size - min(reserved, size // 2)
    cuts = sorted({0, *turn_starts(history)[1:], len(history)})

    async def fits(index: int) -> bool:
        return await model.fits(replace(step, entries=step.entries[cuts[index] :]), limit)

    if not history or await fits(0):
        return 0
    low, high = 1, len(cuts) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if await fits(middle) else (middle + 1, high)
    return cuts[low]
