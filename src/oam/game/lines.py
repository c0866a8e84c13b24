"""Cleans up what a character says, also while it is still being said."""

import re
from collections.abc import Iterator

from msgspec import Struct

from oam.core.json import JSON

_QUOTES = {'"': '"', "“": "”", "'": "'", "«": "»", "„": "“", "\u2018": "\u2019"}
_TAG = re.compile(r"\s*\[([^\[\]\n]{1,24})\]")
_OPEN_TAG = re.compile(r"\s*(\[[^\[\]\n]{0,24})?")
_LIST_MARKER = re.compile(r"^(?:[-*•]|\d{1,2}[.)])(?:\s+|$)")
_PLACEHOLDER = re.compile(r"[a-z]+_\w+|true|false")
OPTION_CHARS = 120
_PLAYER = "Player"


class Emotion(Struct, frozen=True, tag="emotion"):
    emotion: str


class LineDelta(Struct, frozen=True, tag="lineDelta"):
    delta: str


class LineReset(Struct, frozen=True, tag="lineReset"):
    """Replaces all that was shown."""

    line: str


def cleaned(text: str, speaker: str) -> str:
    """Without a speaker label in front, or quotes around it."""
    line = _unlabelled(text, speaker).strip()
    return line[1:-1].strip() if _closing_quote(line) == len(line) - 1 > 0 else line


def settled(text: str, speaker: str) -> str:
    """The start of `cleaned` that no further text can change."""
    bare = " ".join(re.sub(r"[*_]", "", text).lower().split())
    labels = (
        f"{name}{end}" for name in _names(speaker) for end in (":", " :", " says:", " says :")
    )
    if any(label.lower().startswith(bare) for label in labels):
        return ""
    line = _unlabelled(text, speaker).strip()
    is_open = line[:1] in _QUOTES and _closing_quote(line) in (None, len(line) - 1)
    return "" if is_open else line


def untagged(text: str) -> tuple[str | None, str]:
    """The emotion tag in front of a line, and the rest."""
    return (tag[1], text[tag.end() :]) if (tag := _TAG.match(text)) else (None, text)


def may_become_tag(text: str) -> bool:
    return bool(_OPEN_TAG.fullmatch(text))


def player_options(given: JSON, count: int) -> list[str]:
    options: dict[str, str] = {}
    for text in given if isinstance(given, list) else ():
        if not isinstance(text, str):
            continue
        if len(text) == OPTION_CHARS:  # the grammar has cut it off
            text = re.split(r"(?<=[?!.])\s", text)[0]
        if option := cleaned(_LIST_MARKER.sub("", text.strip().partition("\n")[0]), _PLAYER):
            options.setdefault(option.casefold(), option)
    return [option for option in options.values() if not _PLACEHOLDER.fullmatch(option)][:count]


class Shown:
    """What the player has been shown so far, and the events that bring it up to date."""

    def __init__(self) -> None:
        self._line = ""
        self._emotion: str | None = None

    def update(self, emotion: str | None, line: str) -> Iterator[Emotion | LineDelta | LineReset]:
        if emotion and emotion != self._emotion:
            self._emotion = emotion
            yield Emotion(emotion)
        before, self._line = self._line, line
        if not line.startswith(before):
            yield LineReset(line)
        elif line != before:
            yield LineDelta(line[len(before) :])


def _names(speaker: str) -> set[str]:
    return {" ".join(speaker.split()), speaker.split()[0]}


def _unlabelled(text: str, speaker: str) -> str:
    names = "|".join(re.escape(name) for name in sorted(_names(speaker), key=len, reverse=True))
    label = rf"\s*([*_]{{0,3}})(?:{names})(?:\1?\s+says)?(?:\1\s?:|\s?:\1)"
    return text[match.end() :] if (match := re.match(label, text, re.IGNORECASE)) else text


def _closing_quote(line: str) -> int | None:
    """Where the quotation that opens the line ends. An apostrophe inside a word does not end it."""
    if closer := _QUOTES.get(line[:1]):
        is_apostrophe = closer in "'\u2019"
        if match := re.compile(closer + r"(?!\w)" * is_apostrophe).search(line, 1):
            return match.start()
    return None
