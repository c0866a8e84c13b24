"""From `--model`, `OAM_MODEL` and `OAM_SCRIPT` to a model."""

import os
import sys
import threading
from pathlib import Path
from typing import Literal

from msgspec import Struct

from oam.core.errors import OamError
from oam.core.files import read_json
from oam.models.model import Model, ModelInfo
from oam.models.scripted import ScriptedModel

_shared: dict[tuple[Path, int | None], Model] = {}
_opening = threading.Lock()


class Unavailable(Struct, frozen=True):
    reason: Literal["device_not_eligible", "model_not_ready", "unknown"]
    message: str


def model_name(name: str | os.PathLike[str] | None = None) -> str:
    return os.fspath(name or os.environ.get("OAM_MODEL") or "system")


def local_model_name(name: str | os.PathLike[str] | None) -> str:
    name = model_name(name)
    if missing := _missing_back_end(name):
        raise OamError("model_unavailable", missing.message)
    return name


def open_model(
    name: str | os.PathLike[str] | None = None, *, context_size: int | None = None
) -> Model:
    """Load a model, downloading it first if need be. Blocks until it is ready.

    A local model is loaded once and shared, until it is closed.
    """
    if context_size is not None and context_size < 1:
        raise OamError("usage", f"the context size must be positive, not {context_size}")
    if scripted := _scripted(context_size):
        return scripted
    name = local_model_name(name)
    from oam.store.locate import obtain

    with _opening:
        real_name, path = obtain(name)
        key = (path, context_size)
        if key not in _shared:
            from oam.models.local_loader import load  # loads llama.cpp

            _shared[key] = load(real_name, path, context_size, on_close=lambda: _shared.pop(key))
        return _shared[key]


def availability(
    name: str | None = None, context_size: int | None = None
) -> ModelInfo | Unavailable:
    """Loads no weights and touches no network."""
    if scripted := _scripted(context_size):
        return scripted.info
    name = model_name(name)
    if missing := _missing_back_end(name):
        return missing
    from oam.store.locate import not_on_disk, on_disk

    try:
        if not (found := on_disk(name)):
            return Unavailable("model_not_ready", not_on_disk(name))
        from oam.models.local_loader import describe

        return describe(*found, context_size)
    except OamError as error:
        return Unavailable("unknown", error.message)


def _scripted(context_size: int | None) -> ScriptedModel | None:
    if path := os.environ.get("OAM_SCRIPT"):
        return ScriptedModel(read_json(path), context_size=context_size, source=path)
    return None


def _missing_back_end(name: str) -> Unavailable | None:
    if name == "apple" and sys.platform != "darwin":
        return Unavailable("device_not_eligible", "Apple's model runs only on a Mac")
    if name == "apple":
        return Unavailable("unknown", "this version of oam cannot use Apple's model")
    if name.startswith(("http://", "https://")):
        return Unavailable("unknown", "this version of oam cannot use a model behind a URL")
    return None
