"""The models on this machine: one folder each, which exists only once the model is whole."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import quote, unquote

from oam.core.settings import models_folder
from oam.store.gguf_names import choose_gguf, is_model
from oam.store.reference import HubModel, ModelFolder, Reference
from oam.store.stored import StoredModel

_WORK = ".work"


def shelf_name(model: HubModel | ModelFolder) -> str:
    """A folder's conversion is tied to the state of its files, so a change converts afresh."""
    if isinstance(model, HubModel):
        return str(model)
    files = [path for path in sorted(model.path.iterdir()) if path.suffix in _SOURCE_SUFFIXES]
    state = [(str(path), path.stat().st_size, path.stat().st_mtime_ns) for path in files]
    digest = hashlib.sha256(ascii((state, model.quantization)).encode()).hexdigest()
    return f"{model.path.name[:40]}@{digest[:12]}"


_SOURCE_SUFFIXES = (".safetensors", ".json", ".jinja")


def folder_of(name: str) -> Path:
    return models_folder() / quote(name, safe="@", errors="replace")


def find(reference: Reference) -> Path | None:
    """The GGUF file, if it is on disk. Never touches the network."""
    if isinstance(reference, Path):
        return reference
    if isinstance(reference, ModelFolder):
        names = (path.name for path in reference.path.iterdir())
        if own := choose_gguf(names, reference.quantization, str(reference.path)):
            return reference.path / own[0]
    return _model_in(folder_of(shelf_name(reference)))


def _model_in(folder: Path) -> Path | None:
    return min((path for path in folder.glob("*.gguf") if is_model(path.name)), default=None)


def stored_models() -> list[StoredModel]:
    found = []
    for folder in sorted(models_folder().glob("[!.]*")):
        with suppress(FileNotFoundError):  # it is being removed
            if path := _model_in(folder):
                size = sum(file.stat().st_size for file in folder.glob("*.gguf"))
                found.append(StoredModel(unquote(folder.name), path, size))
    return found


@contextmanager
def working_on(name: str) -> Iterator[Path]:
    """A scratch folder, held against other processes. It outlives a failure, downloads and all."""
    from filelock import FileLock, Timeout

    from oam.store.progress import announce

    work = _work_folder(name)
    work.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(f"{work}.lock")
    try:
        lock.acquire(blocking=False)
    except Timeout:
        announce(f"Waiting for another process that is working on {name}")
        lock.acquire()
    try:
        work.mkdir(exist_ok=True)
        yield work
        shutil.rmtree(work)
    finally:
        lock.release()


def remove(name: str) -> bool:
    """Remove a model and any unfinished download of it. False if there was neither."""
    folder = folder_of(name)
    if name.startswith(".") or not name or not (folder.exists() or _work_folder(name).exists()):
        return False
    with working_on(name) as work:
        if folder.exists():
            shutil.rmtree(work / "removed", ignore_errors=True)
            folder.rename(work / "removed")
    return True


def _work_folder(name: str) -> Path:
    return models_folder() / _WORK / folder_of(name).name
