"""What the runner's slots hold, how far each can be rewound, and which cells they share."""

from collections.abc import Collection, Iterable, Sequence
from itertools import combinations

from oam.engine.pictures import SHARES_POSITION, before_a_cut_tile, position_after
from oam.engine.prefix_store import Saved, common_length
from oam.engine.runner import Runner, State


class Slot:
    def __init__(self, index: int) -> None:
        self.index = index
        self.tokens: list[int] = []
        """What the runner holds in this slot."""
        self.checkpoints: dict[int, State] = {}
        """By the length at which each was taken."""
        self.stops: set[int] = set()
        """The lengths, yet to be read, at which a checkpoint is due."""
        self.is_busy = False


class Slots:
    """All that changes a slot, other than a pass, goes through here."""

    def __init__(self, runner: Runner) -> None:
        self.all = [Slot(index) for index in range(runner.slots)]
        self._runner = runner
        # How many of their first cells two slots have in common.
        self._shared = {frozenset(pair): 0 for pair in combinations(self.all, 2)}

    def cells(self, slots: Sequence[Slot]) -> int:
        """A cell that several of them share counts once."""
        return sum(
            len(slot.tokens) - self._shared_with(slot, slots[:index])
            for index, slot in enumerate(slots)
        )

    def reserve(self, more_cells: int) -> None:
        self._runner.reserve(self.cells(self.all) + more_cells)

    def usable(self, slot: Slot, wanted: Sequence[int]) -> int:
        """How much of `wanted` the slot can be made to hold without reading."""
        return _usable(slot.tokens, wanted, self._shortest(slot), slot.checkpoints)

    def usable_once_restored(
        self, held: Sequence[int], checkpoints: Iterable[int], wanted: Sequence[int]
    ) -> int:
        window = self._runner.sliding_window
        has_every_position = self._runner.can_rewind and (not window or len(held) < window)
        return _usable(held, wanted, 0 if has_every_position else len(held), checkpoints)

    def shareable(self, source: Slot, wanted: Sequence[int], others: Sequence[Slot]) -> int:
        """How many cells `wanted` would have in common with `others`, if it began from `source`."""
        length = self._unchanged_by_rewind(source, self.usable(source, wanted))
        return length if source in others else min(length, self._shared_with(source, others))

    def truncate(self, slot: Slot, length: int) -> None:
        """`length` must be `usable`."""
        if length < len(slot.tokens):
            self._cut(slot, length, by_checkpoint=self._needs_checkpoint(slot, length))

    def take_back(self, slot: Slot, length: int) -> None:
        """Cut off wrong guesses. A pass never overwrites what its own first token attends to."""
        if length < len(slot.tokens):
            self._cut(slot, length, by_checkpoint=False)

    def copy(self, source: Slot, target: Slot, length: int) -> None:
        """`target` must be empty, and `length` must be `usable`."""
        self._runner.copy(source.index, target.index, position_after(source.tokens, length))
        target.tokens, target.checkpoints = source.tokens[:length], source.checkpoints
        for other in self.all:
            if other is not target:
                shared = length if other is source else self._shared_with(source, [other])
                self._shared[frozenset((target, other))] = shared
        self._cut(target, length, by_checkpoint=self._needs_checkpoint(source, length))

    def save(self, slot: Slot) -> Saved:
        return Saved(self._runner.save(slot.index), dict(slot.checkpoints))

    def restore(self, slot: Slot, tokens: Sequence[int], saved: Saved) -> bool:
        """`slot` must be empty, with room reserved. It stays empty if the state does not fit."""
        is_restored = self._runner.restore(slot.index, saved.state)
        if is_restored:
            slot.tokens, slot.checkpoints = list(tokens), dict(saved.checkpoints)
        return is_restored

    def _cut(self, slot: Slot, length: int, *, by_checkpoint: bool) -> None:
        position = position_after(slot.tokens, length)
        if by_checkpoint:
            self._share_at_most(slot, self._before_the_window(length))
            self.reserve(0)
            self._runner.rewind(slot.index, position, slot.checkpoints[length])
        else:
            self._share_at_most(slot, length)
            self._runner.truncate(slot.index, position)
        del slot.tokens[length:]
        slot.checkpoints = {at: state for at, state in slot.checkpoints.items() if at <= length}

    def _shortest(self, slot: Slot) -> int:
        """The least length, other than 0, that it can be cut to without a checkpoint."""
        runner = self._runner
        if not (runner.can_rewind and slot.tokens):
            return len(slot.tokens)
        if not runner.sliding_window:
            return 0
        first = runner.first_position(slot.index)
        if first == 0:
            return 0
        window_end = first + runner.sliding_window - 1 + slot.tokens.count(SHARES_POSITION)
        return min(window_end, len(slot.tokens))

    def _needs_checkpoint(self, slot: Slot, length: int) -> bool:
        return 0 < length < self._shortest(slot)

    def _unchanged_by_rewind(self, slot: Slot, length: int) -> int:
        return self._before_the_window(length) if self._needs_checkpoint(slot, length) else length

    def _before_the_window(self, length: int) -> int:
        """A checkpoint brings cells of its own for the sliding window."""
        return max(0, length - self._runner.sliding_window)

    def _shared_with(self, slot: Slot, others: Collection[Slot]) -> int:
        return max((self._shared[frozenset((slot, other))] for other in others), default=0)

    def _share_at_most(self, slot: Slot, length: int) -> None:
        for pair, shared in self._shared.items():
            if slot in pair:
                self._shared[pair] = min(shared, length)


def _usable(
    held: Sequence[int], wanted: Sequence[int], shortest: int, checkpoints: Iterable[int]
) -> int:
    length = before_a_cut_tile(held, common_length(held, wanted))
    if length >= shortest:
        return length
    return max((at for at in checkpoints if at <= length), default=0)
