"""Compares texts by the words that carry their meaning."""

import re
import unicodedata

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+|[^\W\dA-Za-z_]+")
_ENDING = re.compile(r"(?<=\w{3})(?:ies|ing|ed|es|e|y|(?<!s)s)$")
_STEM_LETTERS = 5
_FUNCTION_WORDS = """
    a about also am an and any are as at be been being by can could did do does for from get give
    given has have how i if in into is it its just know let like me my need of on one or our please
    s she should so some t tell than that the their them then there these they this those to us
    use used using want was we were what when where whether which who whose will with would you your
"""


def words(text: str) -> list[str]:
    """In lower case and without accents. `getWeather` and `get_weather` are two words each."""
    letters = (c for c in unicodedata.normalize("NFKD", text) if not unicodedata.combining(c))
    return [word.lower() for word in _WORD.findall("".join(letters))]


def stems(text: str) -> set[str]:
    """Crude on purpose: a word's first letters also match across many languages."""
    return {
        word if word.isdecimal() else _ENDING.sub("", word)[:_STEM_LETTERS]
        for word in words(text)
        if word not in FUNCTION_WORDS
    }


FUNCTION_WORDS = frozenset(_FUNCTION_WORDS.split())
