"""Takes what a character says out of its markup, also while it is still being said."""

import re
from collections.abc import Iterator, Sequence

from msgspec import Struct

from oam.core.json import JSON
from oam.game.emotions import emotion_named

_QUOTES = {'"': '"', "“": "”", "'": "'", "«": "»", "„": "“", "\u2018": "\u2019"}
_TAG = re.compile(r"\s*\[([^\[\]\n]+)\]")
_OPEN_TAG = re.compile(r"\s*(\[[^\[\]\n]*)?")
_LIST_MARKER = re.compile(r"^(?:[-*•]|\d{1,2}[.)])(?:\s+|$)")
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


def untagged(text: str, emotions: Sequence[str]) -> tuple[str | None, str]:
    """The emotion in brackets in front of a line, and the rest. Other brackets are the line's."""
    tag = _TAG.match(text)
    if tag and (emotion := emotion_named(tag[1], emotions)):
        return emotion, text[tag.end() :]
    return None, text


def may_become_tag(text: str) -> bool:
    return bool(_OPEN_TAG.fullmatch(text))


def player_options(given: JSON, count: int) -> list[str]:
    """Each once. Numbers or bullets are a list's only if they stand before every one."""
    listed = given if isinstance(given, list) else ()
    texts = [text.strip() for text in listed if isinstance(text, str) and text.strip()]
    if len(texts) > 1 and all(map(_LIST_MARKER.match, texts)):
        texts = [_LIST_MARKER.sub("", text) for text in texts]
    options: dict[str, str] = {}
    for text in texts:
        if option := cleaned(text, _PLAYER):
            options.setdefault(option.casefold(), option)
    return [*options.values()][:count]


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
