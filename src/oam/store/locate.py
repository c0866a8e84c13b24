"""From a model's name to its file."""

from pathlib import Path

from oam.store import shelf
from oam.store.reference import SYSTEM, parse_reference


def on_disk(name: str) -> tuple[str, Path] | None:
    """The model's real name and its GGUF, if nothing has to be fetched or converted."""
    if name == SYSTEM:
        found = shelf.find_default()
        return found and (str(found[0]), found[1])
    reference = parse_reference(name)
    path = shelf.find(reference)
    return (str(reference), path) if path else None


def obtain(name: str) -> tuple[str, Path]:
    """As `on_disk`, but downloads and converts what is missing."""
    if found := on_disk(name):
        return found
    from oam.store.pull import pull, pull_default  # loads the hub client and the converter

    if name == SYSTEM:
        model, path = pull_default()
        return str(model), path
    reference = parse_reference(name)
    assert not isinstance(reference, Path)
    return str(reference), pull(reference)
