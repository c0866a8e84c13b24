"""Plain text: joining paragraphs, and comparing by words. Nothing here knows a language."""

import re
import unicodedata
from collections.abc import Sequence

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\dA-Za-z_]+")
_STEM_LETTERS = 4
_LISTED = 8


def paragraphs(*texts: str) -> str:
    return "\n\n".join(text for text in texts if text)


def first_few(items: Sequence[str]) -> str:
    """A list for a message."""
    more = f" and {len(items) - _LISTED} more" if len(items) > _LISTED else ""
    return ", ".join(items[:_LISTED]) + more


def words(text: str) -> list[str]:
    """In lower case and without accents. `getWeather` and `get_weather` are two words each."""
    letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return [word.lower() for word in _WORD.findall("".join(letters))]


def stems(text: str) -> set[str]:
    """Each word's first letters, which most of its forms share. Numbers stay whole."""
    return {word if word.isdecimal() else word[:_STEM_LETTERS] for word in words(text)}
