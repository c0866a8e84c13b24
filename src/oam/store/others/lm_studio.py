"""LM Studio's models: a folder for each publisher, and in it one for each repository."""

import os
from contextlib import suppress
from pathlib import Path

import msgspec
from msgspec import Struct

from oam.store.others.repositories import gguf_models
from oam.store.stored import StoredModel


class _Settings(Struct, rename="camel"):
    downloads_folder: str = ""


def models() -> list[StoredModel]:
    found: list[StoredModel] = []
    with suppress(OSError):
        for folder in sorted(_models_folder().glob("*/*/")):
            with suppress(OSError):
                repository = f"{folder.parent.name}/{folder.name}"
                found += map(_with_its_key, gguf_models(repository, folder, "lmstudio"))
    return found


def _with_its_key(model: StoredModel) -> StoredModel:
    """LM Studio's own name is the repository's in lower case, with any variant after an @."""
    repository, _, variant = model.name.lower().rpartition(":")
    key = repository.partition("/")[2].removesuffix("-gguf")
    keys = [f"{key}@{variant}", key] if model.other_names else [f"{key}@{variant}"]
    return model._replace(other_names=(*model.other_names, *keys))


def _models_folder() -> Path:
    home = _home()
    with suppress(OSError, msgspec.DecodeError):
        settings = msgspec.json.decode((home / "settings.json").read_bytes(), type=_Settings)
        if settings.downloads_folder:
            return Path(settings.downloads_folder)
    return home / "models"


def _home() -> Path:
    if given := os.environ.get("LMSTUDIO_HOME"):
        return Path(given).absolute()
    with suppress(OSError):
        if pointed := (Path.home() / ".lmstudio-home-pointer").read_bytes().strip():
            return Path(os.fsdecode(pointed))
    earlier = Path.home() / ".cache/lm-studio"
    return earlier if earlier.exists() else Path.home() / ".lmstudio"
