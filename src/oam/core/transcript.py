"""A conversation, as a sequence of entries."""

import os
from collections.abc import Iterator, Sequence

from msgspec import Struct, field

from oam.core.calls import ToolCall
from oam.core.images import Image
from oam.core.json import JSONObject, spaced


def new_id() -> str:
    digits = os.urandom(16).hex().upper()
    return "-".join(digits[a:b] for a, b in ((0, 8), (8, 12), (12, 16), (16, 20), (20, 32)))


class _Entry(Struct, frozen=True, kw_only=True):
    id: str = field(default_factory=new_id)
    source: JSONObject | None = None
    """The JSON that this entry was read from. Saving writes it back, unknown fields included."""


class Instructions(_Entry, frozen=True):
    text: str


class Prompt(_Entry, frozen=True):
    """What the user said. It starts a turn."""

    text: str
    shape: JSONObject | None = None
    """Of the structured answer that was asked for."""
    images: tuple[Image, ...] = ()
    unreadable_images: int = 0
    """Attachments of a saved prompt that no model can be shown. A save keeps them."""


class Answer(_Entry, frozen=True):
    text: str
    structured: bool = False


class Calls(_Entry, frozen=True):
    """One round's calls, in the model's order."""

    calls: tuple[ToolCall, ...]


class Output(_Entry, frozen=True):
    call_id: str
    name: str
    text: str


class Foreign(_Entry, frozen=True):
    """An entry of a kind that we keep but do not show to the model, such as reasoning."""


Entry = Prompt | Answer | Calls | Output | Foreign


def turn_starts(entries: Sequence[Entry]) -> list[int]:
    return [index for index, entry in enumerate(entries) if isinstance(entry, Prompt)]


def older_turns(entries: Sequence[Entry], keep: int) -> Sequence[Entry]:
    """All that comes before the last `keep` turns."""
    starts = [*turn_starts(entries), len(entries)]
    return entries[: starts[-1 - keep]] if keep < len(starts) - 1 else ()


def complete_turns(entries: Sequence[Entry]) -> Sequence[Entry]:
    """Less a last turn that has no answer yet."""
    said = [entry for entry in entries if not isinstance(entry, Foreign)]
    return entries if not said or isinstance(said[-1], Answer) else older_turns(entries, 1) or ()


def current_turn(entries: Sequence[Entry]) -> Sequence[Entry]:
    """The last prompt and all that follows it."""
    return entries[max(turn_starts(entries), default=0) :]


def rounds_so_far(entries: Sequence[Entry]) -> list[Calls]:
    """In the current turn."""
    return [entry for entry in current_turn(entries) if isinstance(entry, Calls)]


def results_so_far(entries: Sequence[Entry]) -> list[Output]:
    """In the current turn."""
    return [entry for entry in current_turn(entries) if isinstance(entry, Output)]


def texts_of(entries: Sequence[Entry]) -> Iterator[str]:
    """All that the model reads of them. Of calls, that is their arguments."""
    for entry in entries:
        if isinstance(entry, Calls):
            yield from (spaced(call.arguments) for call in entry.calls)
        elif not isinstance(entry, Foreign):
            yield entry.text


def request_text(entries: Sequence[Entry]) -> str:
    """What the user said in the current turn."""
    return "".join(entry.text for entry in current_turn(entries) if isinstance(entry, Prompt))
