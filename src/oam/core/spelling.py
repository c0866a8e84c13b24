"""Finds the key that a misspelt one stands for, so that it is not passed over in silence."""

import difflib
import functools
import re
from collections.abc import Collection

from oam.core.json import JSON, JSONObject, Place

_LIKENESS = 0.82
_LONGEST_WORD = 128


def likely_meant(word: str, known: Collection[str]) -> str | None:
    """The known word that differs from this one in case, punctuation or a letter or two."""
    return _closest(word, tuple(known)) if len(word) <= _LONGEST_WORD else None


def check_spelling(document: JSON, known: Collection[str], place: Place) -> None:
    """Refuses an unknown key that resembles a known one which the document lacks."""
    for key in document if isinstance(document, dict) else ():
        if key in known or document[key] is None:
            continue
        meant = likely_meant(str(key), known)
        if meant and meant not in document:
            raise place.at(key).error(f'this key is unknown; did you mean "{meant}"?')


def check_keys(members: JSONObject, known: Collection[str], place: Place) -> None:
    """Refuses every unknown key."""
    for key in members:
        if key not in known:
            meant = likely_meant(key, known)
            advice = f'did you mean "{meant}"?' if meant else f"use one of {', '.join(known)}"
            raise place.at(key).error(f"this key is unknown; {advice}")


@functools.lru_cache(maxsize=1024)
def _closest(word: str, known: tuple[str, ...]) -> str | None:
    bare = _bare(word)
    candidates = {_bare(other): other for other in known}
    close = difflib.get_close_matches(bare, candidates, n=1, cutoff=_LIKENESS)
    shuffled = [other for other in candidates if sorted(other) == sorted(bare)]
    return next((candidates[other] for other in close + shuffled), None)


def _bare(word: str) -> str:
    return re.sub(r"[\W_]", "", word).lower()
