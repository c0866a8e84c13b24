"""From a model's name to its file."""

from contextlib import suppress
from pathlib import Path

from oam.core.errors import OamError
from oam.core.notices import tell_once
from oam.store import inventory, shelf
from oam.store.reference import (
    DEFAULTS,
    EARLIER_DEFAULTS,
    SHORT_NAMES,
    SYSTEM,
    HubModel,
    is_path,
    parse_reference,
)

_KEEPERS = {"ollama": "Ollama", "lmstudio": "LM Studio", "huggingface": "the Hugging Face cache"}


def by_name(name: str) -> tuple[str, Path] | None:
    """As `on_disk`, but never takes the name as a path."""
    found = inventory.find(name)
    if found and found.unused:
        tell_once(f"{found.name}: oam runs its weights, and does not apply {found.unused}")
    return found and (found.name, found.path)


def on_disk(name: str) -> tuple[str, Path] | None:
    """The model's real name and its GGUF, if nothing has to be fetched or converted."""
    if name == SYSTEM or not is_path(name):
        if found := by_name(name):
            return found
        if name == SYSTEM or name.lower() in SHORT_NAMES:
            return None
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
        return _pulled(DEFAULTS)
    if name.lower() in SHORT_NAMES and not is_path(name):
        return _pulled(SHORT_NAMES[name.lower()])
    from oam.store.pull import pull  # loads the hub client and the converter

    reference = parse_reference(name)
    assert not isinstance(reference, Path)
    return str(reference), pull(reference)


def obtain_newest_default() -> tuple[str, Path]:
    """Even where an earlier default is on disk. From then on it is `system`."""
    found = on_disk(SYSTEM)
    return found if found and not _is_earlier_default(found[0]) else _pulled(DEFAULTS)


def _pulled(choices: tuple[HubModel, ...]) -> tuple[str, Path]:
    from oam.store.pull import pull_first

    model, path = pull_first(choices)
    return str(model), path


def _is_earlier_default(real_name: str) -> bool:
    return any(real_name == str(model) for model in EARLIER_DEFAULTS)


def not_on_disk(name: str) -> str:
    command = "oam models pull" + ("" if name == SYSTEM else f" {name}")
    return f"the model {name} is not on disk yet; `{command}` or its first use gets it"


def remove_model(name: str) -> str:
    """Takes a name as for `--model` or as listed, and returns it as listed."""
    listed = [model.name for model in shelf.stored_models()]
    found = inventory.find(name) or next(
        (model for model in inventory.all_models() if model.name == name), None
    )
    if found and found.keeper == "oam":
        name = found.name
    else:
        with suppress(OamError):
            reference = parse_reference(name)
            name = name if isinstance(reference, Path) else shelf.shelf_name(reference)
    if shelf.remove(name):
        return name
    if found:
        raise OamError(
            "usage", f"{found.name} belongs to {_KEEPERS[found.keeper]}; oam only reads it"
        )
    stored = ", ".join(listed) or "none"
    raise OamError("usage", f"{name} is not among the stored models ({stored})")
