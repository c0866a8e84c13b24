"""From a model's name to its file."""

from contextlib import suppress
from pathlib import Path

from oam.core.errors import OamError
from oam.core.notices import tell_once
from oam.store import shelf
from oam.store.reference import EARLIER_DEFAULTS, SYSTEM, parse_reference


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
        if name == SYSTEM and _is_earlier_default(found[0]):
            tell_once(
                f"`system` stays {found[0]}, which is on disk. The default is now SmolLM3-3B, which"
                " is slower and more often right; `oam models pull --upgrade` moves to it."
            )
        return found
    if name == SYSTEM:
        return obtain_newest_default()
    from oam.store.pull import pull  # loads the hub client and the converter

    reference = parse_reference(name)
    assert not isinstance(reference, Path)
    return str(reference), pull(reference)


def obtain_newest_default() -> tuple[str, Path]:
    """Even where an earlier default is on disk. From then on it is `system`."""
    found = on_disk(SYSTEM)
    if found and not _is_earlier_default(found[0]):
        return found
    from oam.store.pull import pull_default

    model, path = pull_default()
    return str(model), path


def _is_earlier_default(real_name: str) -> bool:
    return any(real_name == str(model) for model in EARLIER_DEFAULTS)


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
