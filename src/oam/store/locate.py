"""From a model's name to its file."""

from contextlib import suppress
from pathlib import Path

from oam.core.errors import OamError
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


def not_on_disk(name: str) -> str:
    command = "oam models pull" + ("" if name == SYSTEM else f" {name}")
    return f"the model {name} is not on disk yet; `{command}` or its first use gets it"


def remove_model(name: str) -> str:
    """Takes a name as for `--model` or as listed, and returns it as listed."""
    listed = [model.name for model in shelf.stored_models()]
    if name == SYSTEM and (default := shelf.find_default()):
        name = str(default[0])
    elif name not in listed:
        with suppress(OamError):
            reference = parse_reference(name)
            name = name if isinstance(reference, Path) else shelf.shelf_name(reference)
    if not shelf.remove(name):
        stored = ", ".join(listed) or "none"
        raise OamError("usage", f"{name} is not among the stored models ({stored})")
    return name
