"""Attention states that are out of the live context, by the tokens that they hold."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple, Protocol

from oam.engine.runner import State

Tokens = tuple[int, ...]

_BLOCK_TOKENS = 256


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
    def __init__(self, limit_bytes: int) -> None:
        self.limit_bytes = limit_bytes
        self._entries: dict[Tokens, Saved] = {}  # least recently used first

    def prefixes(self) -> Mapping[Tokens, Collection[int]]:
        return {tokens: saved.checkpoints for tokens, saved in self._entries.items()}

    def get(self, tokens: Tokens) -> Saved | None:
        self._entries[tokens] = saved = self._entries.pop(tokens)
        return saved

    def put(self, tokens: Tokens, saved: Saved) -> None:
        if saved.size_bytes > self.limit_bytes:
            return
        self._entries = {old: s for old, s in self._entries.items() if tokens[: len(old)] != old}
        self._entries[tokens] = saved
        total = sum(kept.size_bytes for kept in self._entries.values())
        while total > self.limit_bytes:
            total -= self._entries.pop(next(iter(self._entries))).size_bytes
