"""Ollama's models: a manifest for each name, which points at blobs by their digests."""

import os
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from oam.store.stored import StoredModel

_SERVICE_FOLDER = Path("/usr/share/ollama/.ollama/models")
"""Where its installer for Linux puts them."""
_MANIFEST_FOLDERS = ("manifests-v2", "manifests")
_OWN_HOSTS = ("ollama.com", "registry.ollama.ai")
_LAYER = "application/vnd.ollama.image."
_UNUSED_LAYERS = {"system": "SYSTEM", "messages": "MESSAGE", "params": "PARAMETER"}


class _Blob(Struct, rename="camel"):
    digest: Annotated[str, Meta(pattern=r"^sha256[:-][0-9a-fA-F]{64}\Z")]
    media_type: str = ""
    format: str = ""

    def path(self, folder: Path) -> Path:
        return folder / "blobs" / self.digest.replace(":", "-")


class _Manifest(Struct):
    layers: tuple[_Blob, ...] = ()
    manifests: tuple[_Blob, ...] = ()
    """In place of layers, one manifest for each format that the model comes in."""


def models() -> list[StoredModel]:
    found: dict[str, StoredModel] = {}
    for folder in _folders():
        for manifest in _manifests(folder):
            with suppress(OSError, msgspec.DecodeError):
                if model := _model(manifest, folder):
                    found.setdefault(model.name, model)
    return [*found.values()]


def _folders() -> list[Path]:
    if given := os.environ.get("OLLAMA_MODELS", "").strip().strip("\"'"):
        return [Path(given).expanduser().absolute()]
    return [Path.home() / ".ollama/models", _SERVICE_FOLDER]


def _manifests(folder: Path) -> list[Path]:
    """Each is host/namespace/model/tag."""
    with suppress(OSError):
        return [path for name in _MANIFEST_FOLDERS for path in (folder / name).glob("*/*/*/*")]
    return []


def _model(path: Path, folder: Path) -> StoredModel | None:
    """None for one in Ollama's cloud, one that is no GGUF, and one that needs a LoRA adapter."""
    manifest = msgspec.json.decode(path.read_bytes(), type=_Manifest)
    if gguf := next((child for child in manifest.manifests if child.format == "gguf"), None):
        manifest = msgspec.json.decode(gguf.path(folder).read_bytes(), type=_Manifest)
    layers = {
        layer.media_type.removeprefix(_LAYER): layer.path(folder) for layer in manifest.layers
    }
    if "model" not in layers or "adapter" in layers:
        return None
    name, projector = _name(*path.parts[-4:]), layers.get("projector")
    size = sum(file.stat().st_size for file in (layers["model"], projector) if file)
    lines = ", ".join(line for layer, line in _UNUSED_LAYERS.items() if layer in layers)
    unused = f"its Modelfile's {lines}" if lines else ""
    short = name.removesuffix(":latest")
    return StoredModel(name, layers["model"], size, "ollama", (short,), projector, unused)


def _name(host: str, namespace: str, model: str, tag: str) -> str:
    """As `ollama list` shows it."""
    if host not in _OWN_HOSTS:
        return f"{host}/{namespace}/{model}:{tag}"
    return f"{model}:{tag}" if namespace == "library" else f"{namespace}/{model}:{tag}"
