"""Every model on this machine, and which of them a name means. A name is never taken as a path."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from oam.store import shelf
from oam.store.gguf_names import projector_beside
from oam.store.others import hub_cache, lm_studio, ollama
from oam.store.reference import DEFAULTS, EARLIER_DEFAULTS, SHORT_NAMES, SYSTEM
from oam.store.stored import StoredModel


def ready_models() -> list[StoredModel]:
    """Those that load as they are, ours first. Of two with one name, the first is meant."""
    return _distinct(_each_ready())


def all_models() -> list[StoredModel]:
    """Also those in the Hugging Face cache that their first use would convert."""
    return _distinct([*_each_ready(), *hub_cache.convertible_models()])


def find(name: str) -> StoredModel | None:
    """By a listed name, its keeper's name for it, or a short name; case does not matter.

    As in Ollama, `:latest` may follow any name.
    """
    for wanted in dict.fromkeys([name.lower(), name.lower().removesuffix(":latest")]):
        if wanted == SYSTEM:
            return _first([*DEFAULTS, *EARLIER_DEFAULTS], shelf.stored_models()) or _first(
                DEFAULTS, ready_models()
            )
        if found := _first([wanted], _each_ready()):
            return found
        if wanted in SHORT_NAMES:
            return _first(SHORT_NAMES[wanted], ready_models())
    return None


def projector_of(model: Path) -> Path | None:
    """A vision model's second file."""
    if model.suffix == ".gguf":
        return projector_beside(model)
    known = (found.projector for found in ollama.models() if found.path == model)
    return next(filter(None, known), None) or projector_beside(model)


def _each_ready() -> Iterator[StoredModel]:
    """A keeper's folders are read only if the earlier ones did not have the answer."""
    for listing in (shelf.stored_models, ollama.models, lm_studio.models, hub_cache.models):
        yield from listing()


def _distinct(models: Iterable[StoredModel]) -> list[StoredModel]:
    found: dict[str, StoredModel] = {}
    for model in models:
        found.setdefault(model.name.lower(), model)
    return [*found.values()]


def _first(names: Iterable[object], models: Iterable[StoredModel]) -> StoredModel | None:
    for name in names:
        for model in models:
            if str(name).lower() in map(str.lower, (model.name, *model.other_names)):
                return model
    return None
