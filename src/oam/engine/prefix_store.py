"""Attention states that are out of the live context, by the tokens that they hold."""

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np

from oam.engine.runner import State

Tokens = tuple[int, ...]


def common_length(first: Sequence[int], second: Sequence[int]) -> int:
    length = min(len(first), len(second))
    differences = np.flatnonzero(np.not_equal(first[:length], second[:length]))
    return int(differences[0]) if differences.size else length


class PrefixStore(Protocol):
    def prefixes(self) -> Iterable[Tokens]: ...

    def get(self, tokens: Tokens) -> State | None:
        """None if the entry has gone or is damaged."""

    def put(self, tokens: Tokens, state: State) -> None:
        """Entries that the new one extends are dropped, as are the oldest past the size limit."""


class MemoryStore:
    def __init__(self, limit_bytes: int) -> None:
        self._limit_bytes = limit_bytes
        self._states: dict[Tokens, State] = {}  # least recently used first

    def prefixes(self) -> Iterable[Tokens]:
        return self._states

    def get(self, tokens: Tokens) -> State | None:
        self._states[tokens] = state = self._states.pop(tokens)
        return state

    def put(self, tokens: Tokens, state: State) -> None:
        if state.size > self._limit_bytes:
            return
        self._states = {old: s for old, s in self._states.items() if tokens[: len(old)] != old}
        self._states[tokens] = state
        total = sum(kept.size for kept in self._states.values())
        while total > self._limit_bytes:
            total -= self._states.pop(next(iter(self._states))).size
