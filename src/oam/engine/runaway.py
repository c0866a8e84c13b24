"""Notices when a model writing JSON has stopped saying anything, and leads it to the exit.

A grammar keeps output valid but cannot make it end. A weak model may repeat one phrase or item,
or add digits, until the window is full. The token limit plays no part here: output that the limit
cuts off stays cut off.
"""

import re
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from oam.engine.runner import Logits
from oam.engine.vocabulary import Vocabulary

LOOP_REPEATS = 4
LOOP_TOKENS = 96
"""A loop is a stretch this long, of at least `LOOP_REPEATS` equal parts, that the prompt lacks."""
MAX_PERIOD = 128
NOISE_TOKENS = 8
NOISE_PROBABILITY = 0.01
"""Noise is `NOISE_TOKENS` choices in a row in which even the best token is this unlikely."""
MAX_NUMBER_CHARS = 32
MAX_DEPTH = 48

_FULL_NUMBER = re.compile(
    rb"[\d.]{%d}$|[eE][+-]?(?:3[1-9]|[4-9]\d|\d{3})$" % MAX_NUMBER_CHARS  # one more would overflow
)


class Runaway:
    def __init__(self, vocabulary: Vocabulary, prompt: bytes) -> None:
        self._vocabulary = vocabulary
        self._prompt = prompt
        self._tokens: list[int] = []
        self._depths: list[int] = []
        self._tail = b""
        self._depth = 0
        self._in_string = False
        self._escaped = False
        self._string_tokens = 0
        self._unlikely = 0
        self._closes_string = False
        self._close_below = 0
        """While the depth is at least this, and this is not 0, containers take no new member."""

    def follow(self, token: int) -> None:
        piece = self._vocabulary.pieces[token]
        self._string_tokens += 1
        lowest = self._depth
        for byte in piece:
            if self._escaped:
                self._escaped = False
            elif byte == ord('"'):
                self._in_string = not self._in_string
                self._string_tokens, self._closes_string = 0, False
            elif self._in_string:
                self._escaped = byte == ord("\\")
            else:
                self._depth += (byte in b"[{") - (byte in b"]}")
                lowest = min(lowest, self._depth)
        if lowest < self._close_below:
            self._close_below = 0
        self._tokens.append(token)
        self._depths.append(lowest)
        self._tail = (self._tail + piece)[-MAX_NUMBER_CHARS:]

    def steer(self, token: int, logits: Logits, allows: Callable[[int], bool]) -> int:
        """The model's own `token`, or one that closes what it would never close."""
        best_probability = 1 / np.exp(logits - logits.max()).sum()
        self._unlikely = self._unlikely + 1 if best_probability < NOISE_PROBABILITY else 0
        is_noise = self._unlikely >= NOISE_TOKENS
        loop = self._loop_length()
        if self._in_string and 0 < loop <= self._string_tokens:
            self._closes_string = True
        elif loop:
            self._close_below = self._close_below or min(self._depths[-loop:])
        closing = is_noise or self._close_below or self._depth >= MAX_DEPTH

        characters = self._vocabulary.characters
        piece = self._vocabulary.pieces[token]

        def first_allowed(order: Iterable[str]) -> int:
            return next((t for c in order if c in characters and allows(t := characters[c])), token)

        if self._in_string:
            if is_noise or self._closes_string:
                # Where a pattern forbids the quote, vary the text until it does not.
                return first_allowed(['"', *_rotated([*characters], len(self._tokens))])
            # A token such as `",` would carry the model past the chance to close.
            return first_allowed('"') if closing and not self._escaped and b'"' in piece else token
        if closing:
            shorter = [] if piece[-1:].isalnum() else piece.decode(errors="ignore")[:1]
            return first_allowed(["]", "}", *("," if is_noise else ""), *shorter])
        if re.match(rb"[\d.eE]", piece) and _FULL_NUMBER.search(self._tail):
            exits = [t for c in ",]}" if (t := characters.get(c)) is not None]
            exits = [t for t in (*exits, self._vocabulary.ends[0]) if allows(t)]
            return max(exits, key=lambda t: logits[t], default=token)
        return token

    def _loop_length(self) -> int:
        tokens = self._tokens
        for period in range(1, min(MAX_PERIOD, len(tokens) // LOOP_REPEATS) + 1):
            length = max(LOOP_TOKENS, period * LOOP_REPEATS)
            if length > len(tokens) or tokens[-1] != tokens[-1 - period]:
                continue
            if tokens[period - length :] == tokens[-length:-period]:
                text = b"".join(self._vocabulary.pieces[token] for token in tokens[-length:])
                return 0 if _bare(text) in _bare(self._prompt) else length
        return 0


def _bare(text: bytes) -> bytes:
    """Without what copying into JSON adds or changes."""
    return text.replace(b"\\n", b"").translate(None, b' \n\t"\\,[]')


def _rotated(items: Sequence[str], by: int) -> list[str]:
    by %= len(items)
    return [*items[by:], *items[:by]]
