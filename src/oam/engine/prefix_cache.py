"""Hands out the runner's slots, each already holding as much of a prompt as can be found."""

from collections.abc import Collection, Sequence

from oam.engine.checkpoints import likely_forks, thinned
from oam.engine.pictures import before_a_cut_tile
from oam.engine.prefix_store import MemoryStore, PrefixStore, Tokens, common_length
from oam.engine.runner import Runner
from oam.engine.slots import Slot, Slots

WORTH_KEEPING = 24
"""Fewer tokens than this are as quick to read again as to copy."""
_CHECKPOINT_SHARE = 4
"""One sequence's checkpoints may take this fraction of the memory for idle prefixes."""


class PrefixCache:
    """Idle slots move to `memory` when work starts: every live cell slows every pass."""

    def __init__(
        self,
        runner: Runner,
        memory: MemoryStore,
        disk: PrefixStore | None,
        message_ends: Collection[int],
    ) -> None:
        self.slots = Slots(runner)
        self._runner = runner
        self._memory = memory
        self._disk = disk
        self._message_ends = message_ends
        self._keeps_checkpoints = not runner.can_rewind or runner.sliding_window > 0

    @property
    def _has_free_slot(self) -> bool:
        return not all(slot.is_busy for slot in self.slots.all)

    def acquire(self, tokens: Sequence[int], must_share: int = 0) -> Slot:
        """A busy slot that holds a prefix of `tokens`, with room for the rest.

        It has at least `must_share` cells in common with the busy slots, one of which must offer
        as many. A stored prefix has none in common, however long it is.
        """
        slots = self.slots
        idle = [slot for slot in slots.all if not slot.is_busy]
        sources = slots.all
        if must_share:
            busy = [slot for slot in slots.all if slot.is_busy]
            sources = [s for s in sources if slots.shareable(s, tokens, busy) >= must_share]
        forks = self._forks(tokens)
        source = max(sources, key=lambda slot: slots.usable(slot, tokens))
        length = slots.usable(source, tokens)
        slot = idle[0] if source.is_busy else source
        for other in idle:
            if other is not source:
                self._park(other, keep=0)
        if slot is source:
            self._park(slot, keep=length)
        elif length:
            slots.copy(source, slot, length)
        if not must_share:
            self._restore_if_longer(slot, tokens)
        slots.reserve(len(tokens) - len(slot.tokens))
        slot.is_busy, slot.stops = True, set()
        for fork in forks:
            self.expect_fork(slot, before_a_cut_tile(tokens, fork))
        return slot

    def release(self, slot: Slot) -> None:
        """The slot's tokens stay, for the next step of the same conversation."""
        slot.is_busy = False

    def expect_fork(self, slot: Slot, length: int) -> None:
        """Another prompt may part from the slot's at this length, which it has yet to pass."""
        if not self._keeps_checkpoints or length < len(slot.tokens):
            return
        if length - len(slot.tokens) < WORTH_KEEPING:  # not worth a pass of its own
            length = len(slot.tokens)
        previous = max((at for at in (*slot.checkpoints, *slot.stops) if at <= length), default=0)
        if length - previous >= WORTH_KEEPING:
            slot.stops.add(length)
            self.checkpoint_if_due(slot)

    def checkpoint_if_due(self, slot: Slot) -> None:
        if (length := len(slot.tokens)) in slot.stops:
            slot.stops.remove(length)
            taken = slot.checkpoints | {length: self._runner.checkpoint(slot.index)}
            slot.checkpoints = thinned(taken, self._memory.limit_bytes // _CHECKPOINT_SHARE)

    def park_idle(self) -> None:
        for slot in self.slots.all:
            if not slot.is_busy:
                self._park(slot, keep=0)

    def persist(self, tokens: Sequence[int]) -> None:
        """Write to the disk as much of `tokens` as has been evaluated, and nothing beyond."""
        if self._disk is None or not self._has_free_slot:
            return
        held = max(self.slots.usable(slot, tokens) for slot in self.slots.all)
        held = max(held, self._best(self._memory, tokens)[0])
        if held >= self._best(self._disk, tokens)[0] + WORTH_KEEPING:
            slot = self.acquire(tokens[:held])
            self._disk.put(tuple(slot.tokens), self.slots.save(slot))
            self.release(slot)

    def reset(self) -> None:
        """After a failure, when nobody knows what the runner holds."""
        self._runner.close()
        self.slots = Slots(self._runner)

    def _forks(self, tokens: Sequence[int]) -> list[int]:
        """Where later prompts are apt to part from this one, and where an earlier one does."""
        if not self._keeps_checkpoints:
            return []
        earlier = [*(slot.tokens for slot in self.slots.all), *self._memory.prefixes()]
        seen = max(common_length(held, tokens) for held in earlier)
        return sorted([seen, *likely_forks(tokens, self._message_ends)])

    def _best(self, store: PrefixStore, tokens: Sequence[int]) -> tuple[int, Tokens]:
        """The entry that holds most of `tokens`; of equals, the smallest."""
        matches = (
            (self.slots.usable_once_restored(entry, checkpoints, tokens), entry)
            for entry, checkpoints in store.prefixes().items()
        )
        return max(matches, key=lambda match: (match[0], -len(match[1])), default=(0, ()))

    def _park(self, slot: Slot, keep: int) -> None:
        if len(slot.tokens) - keep >= WORTH_KEEPING:
            stored, _ = self._best(self._memory, slot.tokens)
            if stored < len(slot.tokens):
                self._memory.put(tuple(slot.tokens), self.slots.save(slot))
        self.slots.truncate(slot, keep)

    def _restore_if_longer(self, slot: Slot, tokens: Sequence[int]) -> None:
        for store in filter(None, (self._memory, self._disk)):
            length, entry = self._best(store, tokens)
            # Copying a token's state is some fifty times faster than evaluating it.
            if length - len(slot.tokens) < max(WORTH_KEEPING // 2, len(entry) // 50):
                continue
            if (saved := store.get(entry)) is None:
                continue
            self.slots.truncate(slot, 0)
            self.slots.reserve(max(len(entry), len(tokens)))
            if self.slots.restore(slot, entry, saved):
                self.slots.truncate(slot, length)
