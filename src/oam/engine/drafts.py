"""Guesses at the next tokens. Arguments and answers mostly copy from the context."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

from msgspec import Struct

from oam.engine.constraint import Constraint
from oam.engine.vocabulary import Vocabulary

MAX_DRAFT_TOKENS = 63
_WORTH_GUESSING = 0.2
_MARKER_CHANCE = 0.9
# The chance that a copy goes on, by the number of tokens that match. A long copy seldom ends.
_LONG_COPY_CHANCES = {32: 0.985, 16: 0.95, 8: 0.85}
_JSON_CHANCES = _LONG_COPY_CHANCES | {4: 0.75, 3: 0.65, 2: 0.55, 1: 0.4}
_PROSE_CHANCES = _LONG_COPY_CHANCES | {4: 0.65, 3: 0.45, 2: 0.3, 1: 0.15}
_LONGEST_MATCH = max(_LONG_COPY_CHANCES)


class Guess(Struct, frozen=True):
    token: int
    chance: float
    """That the output reaches this token and holds it."""
    is_forced: bool
    """The grammar gives it once the guesses before it hold, so it needs no logits."""


class Drafter:
    """Searches bytes, not tokens: ` Oslo` in a question is `"Oslo` in a call."""

    def __init__(self, vocabulary: Vocabulary, prompt: Sequence[int]) -> None:
        self._vocabulary = vocabulary
        self._tokens = list(prompt)
        pieces = [vocabulary.pieces[token] for token in prompt]
        self._text = bytearray(b"".join(pieces))
        self._starts = [0, *accumulate(map(len, pieces))]
        self._prompt_length = len(prompt)

    def follow(self, token: int) -> None:
        self._tokens.append(token)
        self._text += self._vocabulary.pieces[token]
        self._starts.append(len(self._text))

    def draft(self, constraint: Constraint, *, jump_forward: bool) -> list[Guess]:
        """Tokens that the grammar allows, each conditional on those before it."""
        recent = self._tokens[self._prompt_length :][-_LONGEST_MATCH:]
        draft: list[Guess] = []
        chance = 1.0
        with constraint.trial():
            while recent and len(draft) < MAX_DRAFT_TOKENS:
                token, odds = self._guess(recent, constraint)
                chance *= odds
                if chance < _WORTH_GUESSING or not constraint.allows(token):
                    break
                constraint.consume(token)
                forced = constraint.forced() if jump_forward else []
                for following in forced:
                    constraint.consume(following)
                if constraint.is_complete:  # the last token is chosen, but never evaluated
                    break
                draft += [Guess(token, chance, False), *(Guess(t, chance, True) for t in forced)]
                recent += [token, *forced]
        return draft[:MAX_DRAFT_TOKENS]

    def _guess(self, recent: list[int], constraint: Constraint) -> tuple[int, float]:
        if not constraint.is_decided and (expected := constraint.expected()):
            return expected[0], _MARKER_CHANCE
        chances = _JSON_CHANCES if constraint.may_be_json else _PROSE_CHANCES
        for count, chance in chances.items():
            if count > len(recent):
                continue
            needle = b"".join(self._vocabulary.pieces[token] for token in recent[-count:])
            end = len(self._text) - 1
            while (found := self._text.rfind(needle, 0, end)) >= 0:
                end = found + len(needle)
                index = bisect_left(self._starts, end)
                if (
                    self._starts[index] == end
                    and self._tokens[index] not in self._vocabulary.special
                ):
                    return self._tokens[index], chance
                end -= 1
        return 0, 0.0
