"""Decides which sequences hold a slot, so that together they stay within the window.

A sequence that fits may pass an older one that does not. It is preempted as soon as it alone
stands in the older one's way, so nothing waits for room on account of younger work.
"""

from oam.engine.pictures import before_a_cut_tile
from oam.engine.prefix_cache import WORTH_KEEPING, PrefixCache
from oam.engine.prefix_store import common_length
from oam.engine.sequence import Sequence
from oam.engine.slots import Slot

_GROWING_ROOM = 256


class Admission:
    """`capacity` is the most cells that all running sequences may hold together."""

    def __init__(self, cache: PrefixCache, capacity: int) -> None:
        self.sequences: list[Sequence] = []
        """Running and waiting, oldest first."""
        self.running: dict[Sequence, Slot] = {}
        self._cache = cache
        self._capacity = capacity

    def add(self, sequence: Sequence) -> None:
        self.sequences.append(sequence)

    def remove(self, sequence: Sequence) -> None:
        if sequence in self.running:
            self._cache.release(self.running.pop(sequence))
        if sequence in self.sequences:
            self.sequences.remove(sequence)

    def update(self) -> None:
        while len(self.running) > 1 and self._load([*self.running]) > self._capacity:
            self._preempt_the_youngest()
        older: list[Sequence] = []
        for sequence in self.sequences:
            if sequence not in self.running and self._may_start(sequence, older):
                while not self._fits(sequence, [*self.running]):
                    self._preempt_the_youngest()
                self._start(sequence)
            if sequence in self.running:
                older.append(sequence)

    def _may_start(self, sequence: Sequence, older: list[Sequence]) -> bool:
        return self._fits(sequence, older) and not self._waits_for_a_prefix(sequence, older)

    def _start(self, sequence: Sequence) -> None:
        must_share = self._shortfall(sequence, [*self.running])
        slot = self.running[sequence] = self._cache.acquire(sequence.reusable, must_share)
        sequence.note_cached(len(slot.tokens))

    def _preempt_the_youngest(self) -> None:
        """It waits, with its state parked in memory."""
        youngest = max(self.running, key=self.sequences.index)
        self._cache.release(self.running.pop(youngest))
        self._cache.park_idle()

    def _load(self, running: list[Sequence]) -> int:
        """The cells that these will hold once they have read all their tokens."""
        slots = [self.running[sequence] for sequence in running]
        unread = sum(len(s.tokens) for s in running) - sum(len(slot.tokens) for slot in slots)
        return self._cache.slots.cells(slots) + unread

    def _shortfall(self, sequence: Sequence, beside: list[Sequence]) -> int:
        """How many cells it lacks if it shares none. Alone, any sequence may run."""
        if not beside:
            return 0
        needed = len(sequence.tokens) + min(sequence.room, _GROWING_ROOM)
        return max(0, self._load(beside) + needed - self._capacity)

    def _fits(self, sequence: Sequence, beside: list[Sequence]) -> bool:
        slots = self._cache.slots
        if len(beside) == len(slots.all):
            return False
        if not (shortfall := self._shortfall(sequence, beside)):
            return True
        tokens, held = sequence.reusable, [self.running[other] for other in beside]
        return any(slots.shareable(slot, tokens, held) >= shortfall for slot in held)

    def _waits_for_a_prefix(self, sequence: Sequence, older: list[Sequence]) -> bool:
        """Another is still reading a prefix that this one could then share, and is told so."""
        for other in older:
            if not other.has_sampled:
                slot, tokens = self.running[other], other.reusable
                shared = before_a_cut_tile(tokens, common_length(tokens, sequence.reusable))
                if shared >= len(slot.tokens) + WORTH_KEEPING:
                    self._cache.expect_fork(slot, shared)
                    return True
        return False
