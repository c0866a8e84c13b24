"""Turns the engine's tokens into a step's text and usage."""

import codecs
from collections.abc import Sequence

from msgspec.structs import replace

from oam.core.events import Usage
from oam.core.stops import split_at_stop
from oam.decoding.branches import ANSWER, PROSE
from oam.engine.request import Piece
from oam.engine.vocabulary import Vocabulary
from oam.models.model import Delta


class OutputReader:
    """Spans a step's requests to the engine: one, and a second if prose turns into a call.

    `opens` and `closes` are markup around the answer. `call_token` and `call_starts` begin a call.
    `spent` is the step's usage so far: its input, and its thought if it has had one.
    """

    def __init__(
        self,
        vocabulary: Vocabulary,
        spent: Usage,
        opens: str,
        closes: str,
        call_token: int | None,
        call_starts: Sequence[str],
        *,
        follows_a_thought: bool,
        follows_a_prefill: bool,
    ) -> None:
        self.written = ""
        """The prose before the call, white space included."""
        self.call_start = ""
        """What the model has written of a call, once its prose has turned into one."""
        self._vocabulary = vocabulary
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._unread_markup = len(opens)
        self._closes = closes
        self._drops_space = vocabulary.adds_space and not follows_a_prefill
        self._call_token = call_token
        self._call_starts = call_starts
        self._held = ""
        self._spent = spent
        self._cached_tokens = spent.cached_input_tokens
        self._is_first_request = not follows_a_thought
        self._drops_line_breaks = follows_a_thought
        self.token_count = 0

    @property
    def usage(self) -> Usage:
        spent = replace(self._spent, cached_input_tokens=self._cached_tokens)
        return spent + Usage(output_tokens=self.token_count)

    def add(self, piece: Piece) -> Delta:
        """Whole characters only, and nothing of a call."""
        self.token_count += len(piece.tokens)
        if self._is_first_request:
            self._cached_tokens = piece.cached_tokens
        if piece.branch not in (PROSE, ANSWER):
            return Delta("", self.usage)
        spoken = [token for token in piece.tokens if token != self._call_token]
        text = self._decoded(spoken)
        if piece.branch == PROSE:
            text = self._before_any_call(text)
        elif self._closes:  # it is held back until more follows, and so for good at the end
            written = self._held + text
            text = written.removesuffix(self._closes)
            self._held = written[len(text) :]
        if self._call_token is not None and len(spoken) < len(piece.tokens):
            self.call_start = self._vocabulary.text(self._call_token)
            self.written += self._held
        return Delta(text, self.usage, tuple(piece.scores))

    def flush(self) -> Delta:
        """The output has ended, so what was held back starts no call."""
        held, self._held = self._held, ""
        return Delta(held, self.usage)

    def go_on(self) -> None:
        """The next request continues after `written`, and in place of `call_start`."""
        self._is_first_request = False
        self._decoder.reset()
        self._held = self.written.removeprefix(self.written.rstrip())
        self.call_start = ""

    def _decoded(self, tokens: Sequence[int]) -> str:
        text = self._decoder.decode(b"".join(self._vocabulary.pieces[token] for token in tokens))
        skipped = min(self._unread_markup, len(text))
        self._unread_markup -= skipped
        text = text[skipped:]
        if self._drops_line_breaks:  # they only set the answer apart from the thought
            text = text.lstrip("\n")
            self._drops_line_breaks = not text
        if text and self._drops_space:  # SentencePiece spells a text's first word with a space
            self._drops_space = False
            return text.removeprefix(" ")
        return text

    def _before_any_call(self, text: str) -> str:
        """White space waits too, since before a call it only sets that apart."""
        if self._call_token is None and not self._call_starts:
            return text
        words, rest, call_start = split_at_stop(self._held + text, self._call_starts)
        ready = words.rstrip()
        self._held = words[len(ready) :] + rest
        self.written += words if call_start else ready
        self.call_start = call_start or ""
        return ready
