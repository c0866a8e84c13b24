"""Hands out the runner's slots, each already holding as much of a prompt as can be found."""

from collections.abc import Sequence

from oam.engine.pictures import before_a_cut_tile, position_after
from oam.engine.prefix_store import PrefixStore, Tokens, common_length
from oam.engine.runner import Runner

WORTH_KEEPING = 24
"""Fewer tokens than this are as quick to read again as to copy."""


class Slot:
    def __init__(self, index: int) -> None:
        self.index = index
        self.tokens: list[int] = []
        """What the runner holds in this slot."""
        self.is_busy = False


class PrefixCache:
    """Idle slots move to `memory` when work starts: every live cell slows every pass."""

    def __init__(self, runner: Runner, memory: PrefixStore, disk: PrefixStore | None) -> None:
        self._runner = runner
        self._memory = memory
        self._disk = disk
        self._slots = [Slot(index) for index in range(runner.slots)]

    @property
    def has_free_slot(self) -> bool:
        return not all(slot.is_busy for slot in self._slots)

    def reserve(self, more_cells: int) -> None:
        self._runner.reserve(sum(len(slot.tokens) for slot in self._slots) + more_cells)

    def acquire(self, tokens: Sequence[int]) -> Slot:
        """A busy slot that holds a prefix of `tokens`, with room for the rest."""
        source = max(self._slots, key=lambda slot: self._usable(slot.tokens, tokens))
        length = self._usable(source.tokens, tokens)
        idle = [slot for slot in self._slots if not slot.is_busy]
        slot = idle[0] if source.is_busy else source
        for other in idle:
            self._park(other, keep=length if other is source else 0)
        if slot is not source and length:
            self._runner.copy(source.index, slot.index, position_after(source.tokens, length))
            slot.tokens = source.tokens[:length]
        self._restore_if_longer(slot, tokens)
        self.reserve(len(tokens) - len(slot.tokens))
        slot.is_busy = True
        return slot

    def release(self, slot: Slot) -> None:
        """The slot's tokens stay, for the next step of the same conversation."""
        slot.is_busy = False

    def park_idle(self) -> None:
        for slot in self._slots:
            if not slot.is_busy:
                self._park(slot, keep=0)

    def truncate(self, slot: Slot, length: int) -> None:
        if length < len(slot.tokens):
            self._runner.truncate(slot.index, position_after(slot.tokens, length))
            del slot.tokens[length:]

    def persist(self, tokens: Sequence[int]) -> None:
        """Write to the disk as much of `tokens` as has been evaluated, and nothing beyond."""
        if self._disk is None or not self.has_free_slot:
            return
        held = max(self._usable(slot.tokens, tokens) for slot in self._slots)
        held = max(held, self._best(self._memory, tokens)[0])
        if held >= self._best(self._disk, tokens)[0] + WORTH_KEEPING:
            slot = self.acquire(tokens[:held])
            self._disk.put(tuple(slot.tokens), self._runner.save(slot.index))
            self.release(slot)

    def reset(self) -> None:
        """After a failure, when nobody knows what the runner holds."""
        self._runner.close()
        self._slots = [Slot(slot.index) for slot in self._slots]

    def _usable(self, held: Sequence[int], wanted: Sequence[int]) -> int:
        length = before_a_cut_tile(held, common_length(held, wanted))
        return length if self._runner.can_rewind or length == len(held) else 0

    def _best(self, store: PrefixStore, tokens: Sequence[int]) -> tuple[int, Tokens]:
        """The entry that holds most of `tokens`; of equals, the smallest."""
        matches = ((self._usable(entry, tokens), entry) for entry in store.prefixes())
        return max(matches, key=lambda match: (match[0], -len(match[1])), default=(0, ()))

    def _park(self, slot: Slot, keep: int) -> None:
        if len(slot.tokens) - keep >= WORTH_KEEPING:
            stored, _ = self._best(self._memory, slot.tokens)
            if stored < len(slot.tokens):
                self._memory.put(tuple(slot.tokens), self._runner.save(slot.index))
        self.truncate(slot, keep)

    def _restore_if_longer(self, slot: Slot, tokens: Sequence[int]) -> None:
        for store in filter(None, (self._memory, self._disk)):
            length, entry = self._best(store, tokens)
            # Copying a token's state is some fifty times faster than evaluating it.
            if length - len(slot.tokens) < max(WORTH_KEEPING // 2, len(entry) // 50):
                continue
            if (state := store.get(entry)) is None:
                continue
            self.truncate(slot, 0)
            self.reserve(max(len(entry), len(tokens)))
            if self._runner.restore(slot.index, state):
                slot.tokens = list(entry)
                self.truncate(slot, length)
