"""The emotions that a character can show."""

from collections.abc import Sequence

from oam.core.errors import OamError

EMOTIONS = (
    "neutral",
    "happy",
    "sad",
    "angry",
    "afraid",
    "surprised",
    "suspicious",
    "amused",
    "disgusted",
    "excited",
    "curious",
    "confused",
    "worried",
    "grateful",
    "annoyed",
    "proud",
)
"""For a character whose author names none."""


def check_emotion(name: str) -> None:
    if not name.strip():
        raise OamError("usage", "an emotion cannot be blank")


def emotion_named(word: object, emotions: Sequence[str]) -> str | None:
    """In the author's spelling."""
    if not isinstance(word, str):
        return None
    alike = [name for name in emotions if name.strip().casefold() == word.strip().casefold()]
    return word if word in alike else next(iter(alike), None)
