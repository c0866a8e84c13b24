"""Guesses at the next tokens. Arguments and answers mostly copy from the context."""

from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate

from msgspec import Struct

from oam.engine.constraint import Constraint
from oam.engine.vocabulary import Vocabulary

MAX_GUESSES = 7
MAX_DRAFT_TOKENS = 24
_WORTH_GUESSING = 0.2
_MARKER_CHANCE = 0.9
# The chance that a copy goes on, by the number of tokens that match: 1, 2, 3, 4 or more.
_JSON_CHANCES = (0.4, 0.55, 0.65, 0.75)
_PROSE_CHANCES = (0.15, 0.3, 0.45, 0.65)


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
        recent = self._tokens[self._prompt_length :][-len(_JSON_CHANCES) :]
        draft: list[Guess] = []
        chance = 1.0
        with constraint.trial():
            for _ in range(MAX_GUESSES if recent else 0):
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
        for count in range(min(len(chances), len(recent)), 0, -1):
            needle = b"".join(self._vocabulary.pieces[token] for token in recent[-count:])
            end = len(self._text) - 1
            while (found := self._text.rfind(needle, 0, end)) >= 0:
                end = found + len(needle)
                index = bisect_left(self._starts, end)
                if (
                    self._starts[index] == end
                    and self._tokens[index] not in self._vocabulary.special
                ):
                    return self._tokens[index], chances[count - 1]
                end -= 1
        return 0, 0.0
