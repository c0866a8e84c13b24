"""Turns the engine's tokens into a step's text and usage."""

import codecs

from oam.core.events import Usage
from oam.engine.request import Piece
from oam.engine.vocabulary import Vocabulary
from oam.formats.steering import ANSWER, PROSE
from oam.models.model import Delta


class OutputReader:
    """Spans all of a step's requests to the engine, of which there is usually one."""

    def __init__(self, vocabulary: Vocabulary, input_tokens: int) -> None:
        self.has_spoken = False
        self._vocabulary = vocabulary
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._input_tokens = input_tokens
        self._cached_tokens = 0
        self._output_tokens = 0
        self._is_first_request = True

    @property
    def usage(self) -> Usage:
        return Usage(self._input_tokens, self._cached_tokens, self._output_tokens)

    def add(self, piece: Piece) -> Delta:
        """Whole characters only, and nothing of a call."""
        self._output_tokens += len(piece.tokens)
        if self._is_first_request:
            self._cached_tokens = piece.cached_tokens
        if piece.branch not in (PROSE, ANSWER):
            return Delta("", self.usage)
        pieces, special = self._vocabulary.pieces, self._vocabulary.special
        text = self._decoder.decode(b"".join(pieces[t] for t in piece.tokens if t not in special))
        text = text if self.has_spoken else text.lstrip()
        self.has_spoken |= bool(text)
        return Delta(text, self.usage, tuple(piece.scores))

    def take_back(self, tokens: int) -> None:
        """Another request follows, in place of the last tokens."""
        self._output_tokens -= tokens
        self._is_first_request = False
