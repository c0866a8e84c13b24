"""Attention states that are out of the live context, by the tokens that they hold."""

from collections import deque
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from oam.engine.runner import State

Tokens = tuple[int, ...]

_BLOCK_TOKENS = 256
_TRIAL_SHARE = 4
"""Entries that have not earned their place may take this fraction of the limit."""
_ALWAYS_ON_TRIAL = 3
"""So many of them stay, however large, while the limit allows."""
_REMEMBERED_EVICTIONS = 64


def common_length(first: Sequence[int], second: Sequence[int]) -> int:
    length = min(len(first), len(second))
    for start in range(0, length, _BLOCK_TOKENS):  # whole blocks compare far faster than items
        end = min(start + _BLOCK_TOKENS, length)
        if list(first[start:end]) != list(second[start:end]):
            return next(at for at in range(start, end) if first[at] != second[at])
    return length


class Saved(NamedTuple):
    state: State
    checkpoints: Mapping[int, State]
    """By the length at which each was taken."""

    @property
    def size_bytes(self) -> int:
        return self.state.size + sum(state.size for state in self.checkpoints.values())


class PrefixStore(Protocol):
    def prefixes(self) -> Mapping[Tokens, Collection[int]]:
        """Each with the lengths of its checkpoints."""

    def get(self, tokens: Tokens) -> Saved | None:
        """None if the entry has gone or is damaged."""

    def put(self, tokens: Tokens, saved: Saved) -> None:
        """Entries that the new one extends are dropped, as are the oldest past the size limit."""


class MemoryStore:
    """Most prompts never come back, so only conversations that have done so may fill the limit."""

    def __init__(self, limit_bytes: int) -> None:
        self.limit_bytes = limit_bytes
        self._entries: dict[Tokens, Saved] = {}  # least recently used first
        self._earned: set[Tokens] = set()
        self._evicted: deque[Tokens] = deque(maxlen=_REMEMBERED_EVICTIONS)

    def prefixes(self) -> Mapping[Tokens, Collection[int]]:
        return {tokens: saved.checkpoints for tokens, saved in self._entries.items()}

    def get(self, tokens: Tokens) -> Saved | None:
        self._entries[tokens] = saved = self._entries.pop(tokens)
        self._earned.discard(tokens)  # its conversation moves on, to a new entry
        return saved

    def put(self, tokens: Tokens, saved: Saved) -> None:
        if saved.size_bytes > self.limit_bytes:
            return
        if any(_continues(tokens, old) for old in (*self._entries, *self._evicted)):
            self._earned.add(tokens)
        self._entries = {old: s for old, s in self._entries.items() if tokens[: len(old)] != old}
        self._entries[tokens] = saved
        on_trial = [entry for entry in self._entries if entry not in self._earned]
        self._evict(on_trial, self.limit_bytes // _TRIAL_SHARE, keep=_ALWAYS_ON_TRIAL)
        self._evict([*self._entries], self.limit_bytes, keep=1)
        self._earned &= self._entries.keys()

    def _evict(self, entries: list[Tokens], limit_bytes: int, *, keep: int) -> None:
        """The oldest, until the rest fit."""
        total = sum(self._entries[entry].size_bytes for entry in entries)
        for entry in entries[:-keep]:
            if total <= limit_bytes:
                return
            total -= self._entries.pop(entry).size_bytes
            self._evicted.append(entry)


def _continues(tokens: Tokens, earlier: Tokens) -> bool:
    """A template may write the last reply otherwise than the model did, so most of it will do.

    Prompts that only share their instructions drop about as much of each other as they add.
    """
    shared = common_length(tokens, earlier)
    dropped, added = len(earlier) - shared, len(tokens) - shared
    return dropped <= len(earlier) // 4 and added > 3 * dropped
