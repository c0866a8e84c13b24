"""Turns the engine's tokens into a thought, and closes it so that the reply can follow."""

import codecs

from oam.core.events import Usage
from oam.core.stops import split_at_stop
from oam.engine.request import Piece
from oam.engine.vocabulary import Vocabulary
from oam.families.thinking import Thinking
from oam.models.model import Delta

_OUT_OF_BUDGET = "\n\nThat is all the time I have to think, so I will reply now."
"""Cut off in mid-sentence, a model goes on thinking in its answer. Only the model reads this."""


class ThoughtReader:
    def __init__(self, thinking: Thinking, vocabulary: Vocabulary, input_tokens: int) -> None:
        self.usage = Usage(input_tokens)
        self.is_closed = False
        """The model has written the closing marker as plain text, which stops no grammar."""
        self.is_cut_off = False
        self._thinking = thinking
        self._vocabulary = vocabulary
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._tokens: list[int] = []
        self._count = 0
        self._held = ""
        self._has_begun = False

    def add(self, piece: Piece) -> Delta:
        """Whole characters only, without the markers and the white space next to them."""
        self._count += len(piece.tokens)
        self.usage = Usage(self.usage.input_tokens, piece.cached_tokens, self._count, self._count)
        words = [token for token in piece.tokens if token not in self._vocabulary.special]
        self._tokens += words
        text = self._held + self._decoder.decode(self._bytes(words))
        ready, rest, marker = split_at_stop(text, [self._thinking.closes])
        self.is_closed = marker is not None
        fresh = ready.rstrip()
        self._held = ready[len(fresh) :] + rest
        if not self._has_begun:
            fresh = fresh.lstrip()
            self._has_begun = bool(fresh)
        return Delta("", self.usage, thought=fresh)

    def closed(self, answer_opens: str) -> list[int]:
        """What follows the prompt: the model's own tokens, which are cached, and the markup."""
        thinking, tokens = self._thinking, [*self._tokens]
        written = self._bytes(tokens)
        thought = written.partition(thinking.closes.encode())[0]
        size = len(written)
        while size > len(thought):
            size -= len(self._vocabulary.pieces[tokens.pop()])
        words = thought[size:].decode(errors="ignore") + _OUT_OF_BUDGET * self.is_cut_off
        if thinking.opens.endswith("\n") and (self.is_cut_off or not thought.endswith(b"\n")):
            words += "\n"
        ending = self._vocabulary.shield(words) + thinking.closes + thinking.after + answer_opens
        for part in self._vocabulary.split(ending):
            tokens += [part] if isinstance(part, int) else self._vocabulary.encode_text(part)
        return tokens

    def _bytes(self, tokens: list[int]) -> bytes:
        return b"".join(self._vocabulary.pieces[token] for token in tokens)
