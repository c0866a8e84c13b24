"""Text to tokens, keeping what users wrote apart from the tokens that steer the model.

Untrusted text is *shielded* before it meets a template: each character that could start a special
token is swapped for a lone surrogate, which no well-formed text holds. Only unshielded text can
then spell a special token, however a template trims, joins or quotes it.
"""

import re
import weakref
from collections.abc import Callable, Iterator, Sequence, Set
from functools import cached_property

from llguidance import LLTokenizer, TokenizerWrapper

from oam.core.json import JSON, well_formed

IMAGE = "\udfff"
"""Where an image stands in a prompt. Shielded text cannot hold it."""
_FIRST_SURROGATE = 0xD800
_TEMPLATE_SWITCH = "/"
"""Starts the words that some templates obey and then remove, such as `/think`."""
# llama.cpp splits words with a recursive regex matcher, which a long run would overflow.
_LONG_RUN = re.compile(r"\S{1000}|\s{1000}")
_ESCAPE = re.compile(r"\\(?:u(d[89][0-9a-f]{2})|.)")


class Vocabulary:
    def __init__(
        self,
        pieces: Sequence[bytes],
        tokenize: Callable[[bytes], list[int]],
        *,
        special: Set[int],
        user_defined: Set[int] = frozenset(),
        ends: Sequence[int],
        begin: int | None = None,
        adds_begin: bool = False,
        trims_after: Set[int] = frozenset(),
        infill: Sequence[int] = (),
    ) -> None:
        self.infill = infill
        """The tokens before a prefix, a suffix and the middle, if the model has them."""
        self.pieces = pieces
        self.special = special
        self.ends = ends
        self.begin = begin
        self.adds_space = b"".join(pieces[token] for token in tokenize(b"a")) == b" a"
        self._tokenize = tokenize
        self._user_defined = user_defined
        self._adds_begin = adds_begin
        self._trims_after = trims_after
        self._markers = {text: token for token in special if (text := self.text(token)).strip()}
        longest_first = sorted(self._markers, key=len, reverse=True)
        self._marker = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")
        # A letter would also be swapped in the keys that a template looks up.
        starts = {next((c for c in text if not c.isalnum()), text[0]) for text in self._markers}
        starts.add(_TEMPLATE_SWITCH)
        self._shield = {ord(c): _FIRST_SURROGATE + index for index, c in enumerate(sorted(starts))}
        self._unshield = {surrogate: original for original, surrogate in self._shield.items()}

    def text(self, token: int) -> str:
        return self.pieces[token].decode(errors="replace")

    def for_markup(self, markup: str) -> Vocabulary:
        """A user-defined token that the markup lacks, such as `<code>`, is text like any other."""
        texts = {token: self.text(token) for token in self._user_defined - {*self.ends}}
        plain = {token for token, text in texts.items() if text not in markup and "|" not in text}
        return Vocabulary(
            self.pieces,
            self._tokenize,
            special=self.special - (plain - {*self.infill}),
            ends=self.ends,
            begin=self.begin,
            adds_begin=self._adds_begin,
            trims_after=self._trims_after,
            infill=self.infill,
        )

    def shield(self, text: str) -> str:
        return well_formed(text).translate(self._shield)

    def shield_within(self, value: JSON) -> JSON:
        """Every string of a JSON value, keys too."""
        if isinstance(value, dict):
            return {self.shield_within(k): self.shield_within(v) for k, v in value.items()}
        if isinstance(value, list):
            return [self.shield_within(item) for item in value]
        return _Shielded(self.shield(value)) if isinstance(value, str) else value

    def split(self, text: str) -> Iterator[str | int]:
        """Trusted text as its special tokens and the non-empty text between them."""
        trim = False
        for index, part in enumerate(self._marker.split(text)):
            if index % 2:
                yield self._markers[part]
                trim = self._markers[part] in self._trims_after
            elif part := part.lstrip() if trim else part:
                yield part.translate(self._unshield)

    def encode_prompt(self, text: str, *, is_start: bool = True) -> list[int]:
        tokens: list[int] = []
        for part in self.split(text):
            tokens += [part] if isinstance(part, int) else self._encode(part, starts_run=True)
        if is_start and self._adds_begin and self.begin is not None and tokens[:1] != [self.begin]:
            tokens.insert(0, self.begin)
        return tokens

    def encode_text(self, text: str) -> list[int]:
        """Tokens that spell exactly `text`, none of them special."""
        return self._encode(text, starts_run=False)

    def _encode(self, text: str, *, starts_run: bool) -> list[int]:
        # llama.cpp finds user-defined tokens even in plain text, so none may reach it whole.
        cuts = {match.start() + 1 for match in self._marker.finditer(text)}
        cuts |= {match.end() for match in _LONG_RUN.finditer(text)}
        tokens: list[int] = []
        edges = [0, *sorted(cuts), len(text)]
        for start, end in zip(edges, edges[1:], strict=False):  # noqa: RUF007
            if end > start:
                tokens += self._fragment(text[start:end], starts_run and not start)
        return tokens

    def _fragment(self, text: str, starts_run: bool) -> list[int]:
        if starts_run or not self.adds_space:
            tokens = self._tokenize(text.encode())
        else:  # SentencePiece puts a space in front; let a throwaway character take it
            tokens = self._tokenize(b"\x02" + text.encode())[len(self._tokenize(b"\x02")) :]
        if self.special.isdisjoint(tokens):
            return tokens
        if len(text) == 1:  # a character that the vocabulary cannot spell
            return []
        middle = len(text) // 2
        return self._fragment(text[:middle], starts_run) + self._fragment(text[middle:], False)

    @cached_property
    def for_grammars(self) -> LLTokenizer:
        return LLTokenizer(TokenizerWrapper(_GrammarView(self)), eos_token=list(self.ends))


class _Shielded(str):
    """Stays shielded in a template that prints a list or an object as Python does."""

    __slots__ = ()

    def __repr__(self) -> str:
        return _ESCAPE.sub(_with_surrogate, super().__repr__())


def _with_surrogate(escape: re.Match[str]) -> str:
    return chr(int(escape[1], 16)) if escape[1] else escape[0]


class _GrammarView:
    """The vocabulary in the form that llguidance asks for."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        # The garbage collector cannot see a cycle that runs through llguidance's Rust objects.
        self._vocabulary: Vocabulary = weakref.proxy(vocabulary)
        self.eos_token_id = vocabulary.ends[0]
        self.bos_token_id = None
        self.tokens = vocabulary.pieces
        self.special_token_ids = sorted(vocabulary.special)

    def __call__(self, text: bytes) -> list[int]:
        return self._vocabulary.encode_text(text.decode())
