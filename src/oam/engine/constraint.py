"""Which tokens may come next: the union of the branches that still match the output."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
from llguidance import LLMatcher, LLParserLimits
from numpy.typing import NDArray

from oam.core.errors import OamError
from oam.engine.prefix_store import common_length
from oam.engine.request import Branch
from oam.engine.vocabulary import Vocabulary

LIMITS = LLParserLimits(
    max_items_in_row=20_000, step_lexer_fuel=2_000_000, step_max_items=500_000, verbose_errors=False
)


class _Track:
    def __init__(self, branch: Branch, vocabulary: Vocabulary) -> None:
        self.branch = branch
        self.consumed = 0
        self.matcher = LLMatcher(
            vocabulary.for_grammars, branch.grammar, log_level=0, limits=LIMITS
        )
        if self.matcher.is_error():
            problem = self.matcher.get_error().partition("\n")[0]
            raise OamError("invalid_schema", f"the schema cannot be enforced: {problem}")

    def check(self) -> None:
        """The matcher keeps its errors to itself, and from then on allows only the end."""
        if self.matcher.is_error():
            problem = self.matcher.get_error().partition("\n")[0]
            raise OamError("generation_failed", f"the grammar failed: {problem}")


def _expected_by(track: _Track) -> list[int]:
    if not track.branch.is_json or track.matcher.is_stopped():
        return []
    return track.matcher.compute_ff_tokens()


class Constraint:
    def __init__(self, branches: Sequence[Branch], vocabulary: Vocabulary) -> None:
        self._vocabulary = vocabulary
        self._live = [_Track(branch, vocabulary) for branch in branches]

    @property
    def branch(self) -> Branch:
        """The first branch that still matches."""
        return self._live[0].branch

    @property
    def is_decided(self) -> bool:
        return len(self._live) == 1

    @property
    def is_complete(self) -> bool:
        """Nothing can follow, so the model need not be asked for an end token."""
        first = self._live[0]
        return first.matcher.is_stopped() or (first.branch.ends_when_chosen and self.is_decided)

    @property
    def may_be_json(self) -> bool:
        return any(track.branch.is_json for track in self._live)

    def allows(self, token: int) -> bool:
        return bool(self._taking(token))

    def leads_to_json(self, token: int) -> bool:
        return any(track.branch.is_json for track in self._taking(token))

    def rule_out_json(self) -> None:
        self._live = [track for track in self._live if not track.branch.is_json]

    def mask(self) -> NDArray[np.bool_]:
        bits = [np.frombuffer(track.matcher.compute_bitmask(), np.uint8) for track in self._live]
        for track in self._live:
            track.check()
        size = len(self._vocabulary.pieces)
        return np.unpackbits(np.bitwise_or.reduce(bits), count=size, bitorder="little").view(bool)

    def consume(self, token: int) -> None:
        taking = self._taking(token)
        if not taking:
            raise OamError("generation_failed", "the grammar left the model no token to choose")
        self._live = taking
        if token not in self._vocabulary.ends:
            for track in taking:
                track.matcher.consume_token(token)
                track.consumed += 1
                track.check()

    def forced(self) -> list[int]:
        """The tokens that must come next."""
        if self.is_decided:
            return self.expected()
        shared = self.expected()
        for track in self._live[1:]:
            if shared:
                shared = shared[: common_length(shared, _expected_by(track))]
        return shared

    def is_left_by(self, token: int) -> bool:
        """Whether a token that is not allowed ends the output.

        Two line breaks where one may stand do not: they say nothing yet of what is to follow.
        """
        if not any(track.branch.ends_when_left for track in self._taking(self._vocabulary.ends[0])):
            return False
        piece = self._vocabulary.pieces[token]
        if not piece.isspace():
            return True
        return not self.allows(self._vocabulary.for_grammars.tokenize_bytes(piece[:1])[0])

    def is_a_stray_space(self, token: int) -> bool:
        """A space by itself leads to a number. Before a quote, it leaves the model lost."""
        if not self.is_decided or self._vocabulary.pieces[token] != b" ":
            return False
        return self._live[0].matcher.compute_ff_bytes().startswith(b' "')

    def plainest(self, wanted: int) -> int | None:
        """The first token of the bytes that must come next, if there are any.

        A list opens together with its first item: after a bare `[`, a model expects no string.
        """
        track = self._live[0]
        due = track.matcher.compute_ff_bytes() if self.is_decided and track.branch.is_json else b""
        starts = [self._vocabulary.pieces[wanted].lstrip()[:1], b'"', b"{"] * due.endswith(b"[")
        for start in [*filter(bytes.isascii, starts), b""] if due else ():
            tokens = self._vocabulary.for_grammars.tokenize_bytes(due + start)
            needed = len(tokens) if start else 1
            if tokens and track.matcher.validate_tokens(tokens[:needed]) == needed:
                return tokens[0]
        return None

    def expected(self) -> list[int]:
        """The tokens that must come next if the first branch wins."""
        return _expected_by(self._live[0])

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Undo, on leaving, whatever was consumed inside."""
        before = [(track, track.consumed) for track in self._live]
        yield
        for track, consumed in before:
            if track.consumed > consumed:
                track.matcher.rollback(track.consumed - consumed)
                track.consumed = consumed
                track.check()
        self._live = [track for track, _ in before]

    def _taking(self, token: int) -> list[_Track]:
        if token in self._vocabulary.ends:
            return [track for track in self._live if track.matcher.is_accepting()]
        if not self._vocabulary.pieces[token]:
            return []
        return [track for track in self._live if track.matcher.validate_tokens([token])]
