"""Reads values as JSON, Python or Gemma writes them."""

import json
import re
from collections.abc import Iterator

from oam.core.json import JSON, loads
from oam.families.syntax import Literals

CONSTANTS = {"true": True, "True": True, "false": False, "False": False, "null": None, "None": None}
_CONSTANT = re.compile("|".join(CONSTANTS))
_PYTHON_STRING = re.compile(r"'((?:[^'\\]|\\.)*)'", re.DOTALL)
_PYTHON_ESCAPE = re.compile(r"""\\(?:[\\'"bfnrt]|x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4})""")
_JSON = json.JSONDecoder()


class Cursor:
    """A place in a text. Each method moves past what it reads, or raises `ValueError`."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.at = 0

    @property
    def is_at_end(self) -> bool:
        return self.at == len(self.text)

    def take(self, expected: str) -> bool:
        if not self.text.startswith(expected, self.at):
            return False
        self.at += len(expected)
        return True

    def expect(self, expected: str) -> None:
        if not self.take(expected):
            raise ValueError(f"{expected!r} is missing at character {self.at}")

    def match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = pattern.match(self.text, self.at)
        if found:
            self.at = found.end()
        return found

    def until(self, ending: str) -> str:
        """The text before `ending`."""
        end = self.text.find(ending, self.at)
        if end < 0:
            raise ValueError(f"{ending!r} is missing after character {self.at}")
        text, self.at = self.text[self.at : end], end + len(ending)
        return text

    def json(self) -> JSON:
        start = self.at
        _, self.at = _JSON.raw_decode(self.text, start)
        return loads(self.text[start : self.at], last_key_wins=True)

    def literal(self, literals: Literals) -> JSON:
        if self.take("["):
            return [self.literal(literals) for _ in self._members(literals, "]")]
        if self.take("{"):
            return {
                self._key(literals): self.literal(literals) for _ in self._members(literals, "}")
            }
        if literals.quote_is_marker and self.take(literals.quote):
            return self.until(literals.quote)
        if string := self.match(_PYTHON_STRING):
            return _PYTHON_ESCAPE.sub(_unescaped, string[1])
        if constant := self.match(_CONSTANT):
            return CONSTANTS[constant[0]]
        return self.json()

    def _members(self, literals: Literals, closes: str) -> Iterator[None]:
        """Stops at the start of each member of a list or an object."""
        if self.take(closes):
            return
        yield
        while self.take(literals.comma):
            yield
        self.expect(closes)

    def _key(self, literals: Literals) -> str:
        if literals.quotes_keys:
            key = self.literal(literals)
            if not isinstance(key, str):
                raise ValueError(f"a key is no string, before character {self.at}")
            self.expect(literals.colon)
            return key
        # A bare key may hold a colon itself, so it ends only at one that a value follows.
        value_start = rf"{re.escape(literals.quote)}|[-\d\[{{]|{_CONSTANT.pattern}"
        found = self.match(re.compile(f"(?s)(.*?){re.escape(literals.colon)}(?={value_start})"))
        if not found:
            raise ValueError(f"a key is missing at character {self.at}")
        return found[1]


def _unescaped(escape: re.Match[str]) -> str:
    return escape[0].encode().decode("unicode_escape")
