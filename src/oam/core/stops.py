"""Finds given strings in text that arrives piece by piece."""

from collections.abc import Sequence


def split_at_stop(text: str, stops: Sequence[str]) -> tuple[str, str, str | None]:
    """What is safe to send, the rest, and the stop string if the rest begins with a whole one."""
    # The one that ends first, so that the result does not depend on how the text is chunked.
    found = [(at + len(stop), at, stop) for stop in stops if (at := text.find(stop)) >= 0]
    if found:
        _, at, stop = min(found)
        return text[:at], text[at:], stop
    earliest = max(0, len(text) - max(map(len, stops), default=0))
    starts = (i for i in range(earliest, len(text)) if any(s.startswith(text[i:]) for s in stops))
    at = next(starts, len(text))
    return text[:at], text[at:], None
