"""Decides what goes into each forward pass, and what its logits mean for each sequence."""

from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from oam.engine.admission import Admission
from oam.engine.drafts import Guess
from oam.engine.pass_costs import ATTENTION_TILE, PassCosts
from oam.engine.pictures import position_after
from oam.engine.prefix_cache import PrefixCache
from oam.engine.prefix_store import common_length
from oam.engine.runner import BATCH_TOKENS, MAX_ROWS, Logits, Span
from oam.engine.sequence import Sequence

PASS_SECONDS = 2.0
"""About the longest pass, unless one tile takes longer: how long a new request may wait."""
SHARED_PASS_SECONDS = 0.3
"""The same while some sequence is writing, so that a long prompt does not stall it."""
_OLDEST_SHARE = 4
"""The oldest long prompt gets this fraction of each pass, however much short work there is."""

Batch = dict[Sequence, Span]


class Scheduler:
    """`capacity` is the most tokens that all running sequences may hold together."""

    def __init__(
        self, cache: PrefixCache, costs: PassCosts, capacity: int, *, can_rewind: bool
    ) -> None:
        self._cache = cache
        self._costs = costs
        self._largest_size = max(costs.size_within(PASS_SECONDS), ATTENTION_TILE)
        self._shared_size = costs.size_within(SHARED_PASS_SECONDS)
        self._can_rewind = can_rewind
        self._admission = Admission(cache, capacity)
        self._running = self._admission.running

    @property
    def is_idle(self) -> bool:
        return not self._admission.sequences

    def add(self, sequence: Sequence) -> None:
        if sequence.wants_more:
            self._admission.add(sequence)
        else:  # the grammar left the model nothing to choose
            sequence.flush()

    def cancel(self, sequence: Sequence) -> None:
        self._admission.remove(sequence)

    def fail_all(self, error: Exception) -> None:
        for sequence in list(self._admission.sequences):
            sequence.fail(error)
            self.cancel(sequence)
        self._cache.reset()

    def plan(self) -> Batch:
        self._admission.update()
        unread = {seq: len(seq.tokens) - len(slot.tokens) for seq, slot in self._running.items()}
        is_anyone_writing = any(sequence.has_sampled for sequence in unread)
        room = self._shared_size if is_anyone_writing and len(unread) > 1 else self._largest_size
        counts = self._counts(unread, room)
        room = max(0, room - sum(counts.values()))
        drafts = self._drafts([seq for seq in counts if counts[seq] == unread[seq]], counts, room)
        batch = {seq: self._span(seq, count, drafts.get(seq, [])) for seq, count in counts.items()}
        self._pad(batch)
        self._cache.slots.reserve(sum(len(span.tokens) for span in batch.values()))
        return batch

    def advance(self, batch: Batch, logits: list[dict[int, Logits]]) -> None:
        for (sequence, span), rows in zip(batch.items(), logits, strict=True):
            slot = self._running[sequence]
            slot.tokens += span.tokens
            with self._isolating(sequence):
                _choose_from(rows, span, sequence)
                sequence.flush()
            kept = span.start + common_length(span.tokens, sequence.tokens[span.start :])
            if not sequence.is_done:  # its last token is read again if it came without logits
                kept = min(kept, len(sequence.tokens) - 1)
            self._cache.slots.take_back(slot, kept)
            self._cache.checkpoint_if_due(slot)
            if sequence.is_done:
                self.cancel(sequence)
        for sequence in self._admission.sequences:
            if sequence not in batch:
                sequence.flush()  # a sign of life: its turn is coming

    @contextmanager
    def _isolating(self, sequence: Sequence) -> Iterator[None]:
        """One sequence's failure is not the others'."""
        try:
            yield
        except Exception as error:
            sequence.fail(error)

    def _counts(self, unread: dict[Sequence, int], room: int) -> dict[Sequence, int]:
        """How many tokens each sequence reads in this pass. Short work passes long work."""
        set_aside = room // _OLDEST_SHARE
        long = (seq for seq in self._admission.sequences if unread.get(seq, 0) > set_aside)
        oldest = next(long, None)
        if oldest:
            room -= set_aside
        counts = {}
        for sequence in sorted(unread, key=unread.__getitem__):
            if sequence is oldest:
                room += set_aside
            if room:
                counts[sequence] = self._share(sequence, room)
                room = max(0, room - counts[sequence])
        return counts

    def _share(self, sequence: Sequence, room: int) -> int:
        """A tile goes whole, and apart from text. Text stops where a checkpoint is due."""
        slot = self._running[sequence]
        start = len(slot.tokens)
        if tile := sequence.tiles.get(start):
            return tile.cells
        stops = (at for at in (*sequence.tiles, *slot.stops) if at > start)
        return min(min(stops, default=len(sequence.tokens)) - start, room)

    def _drafts(
        self, ready: list[Sequence], counts: dict[Sequence, int], room: int
    ) -> dict[Sequence, list[Guess]]:
        """For each sequence, as much of its draft as is expected to save time."""
        costs, size, rows = self._costs, sum(counts.values()), len(ready)
        token_seconds = costs.of(BATCH_TOKENS) / BATCH_TOKENS
        # A right guess saves a pass; a pass shared by several sequences is worth less to each.
        pass_seconds = costs.of(costs.cheapest_size(len(counts) or 1)) / (len(counts) or 1)
        chosen = {}
        for sequence in ready if self._can_rewind else ():
            draft: list[Guess] = []
            with self._isolating(sequence):
                draft = sequence.draft()[: min(room, MAX_ROWS - rows)]
            best_length, best_gain, saving = 0, -costs.of(costs.cheapest_size(size)), 0.0
            for length, guess in enumerate(draft, 1):
                saving += guess.chance * (token_seconds if guess.is_forced else pass_seconds)
                saving -= 0 if guess.is_forced else costs.row_seconds
                gain = saving - costs.of(costs.cheapest_size(size + length))
                ends_a_jump = length == len(draft) or not draft[length].is_forced
                if gain > best_gain and ends_a_jump:
                    best_length, best_gain = length, gain
            chosen[sequence] = draft[:best_length]
            size, rows, room = size + best_length, rows + best_length, room - best_length
        return chosen

    def _span(self, sequence: Sequence, count: int, draft: list[Guess]) -> Span:
        slot = self._running[sequence]
        start = len(slot.tokens)
        tokens = [*sequence.tokens[start : start + count], *(guess.token for guess in draft)]
        shift = start - position_after(slot.tokens, start) if sequence.tiles else 0
        if start + count < len(sequence.tokens) or sequence.is_done:
            return Span(slot.index, start, tokens, shift=shift, tile=sequence.tiles.get(start))
        last = len(sequence.tokens) - 1
        rows = {last + index for index, guess in enumerate(draft) if not guess.is_forced}
        return Span(slot.index, start, tokens, frozenset({*rows, last + len(draft)}), shift)

    def _pad(self, batch: Batch) -> None:
        """Add filler, later thrown away like a wrong guess, where a larger pass is faster."""
        size = sum(len(span.tokens) for span in batch.values())
        for sequence, span in batch.items():
            if span.rows and self._can_rewind:
                missing = min(self._costs.cheapest_size(size), BATCH_TOKENS) - size
                filler = [span.tokens[-1]] * missing
                batch[sequence] = replace(span, tokens=[*span.tokens, *filler])
                return


def _choose_from(rows: dict[int, Logits], span: Span, sequence: Sequence) -> None:
    """A row counts only while every token before it is one that was really chosen."""
    while sequence.wants_more and (row := rows.get(len(sequence.tokens) - 1)) is not None:
        chosen = sequence.tokens[span.start :]
        if chosen != span.tokens[: len(chosen)]:
            break
        sequence.extend(row)
