"""Brings a model onto the shelf: downloaded, converted if need be, and then moved into place."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from oam.core.errors import OamError
from oam.core.files import read_json
from oam.core.sizes import readable_size
from oam.store import bert, shelf
from oam.store.convert import check_convertible, conversion_bytes, convert
from oam.store.gguf_names import choose_gguf, choose_projector
from oam.store.hub import Refused, Repository
from oam.store.others import hub_cache
from oam.store.progress import announce
from oam.store.reference import HubModel, ModelFolder
from oam.store.space import REMEDY, check_space, has_run_out

_SMALL_FILES = (
    *("README.md", "chat_template.jinja", "model.safetensors.index.json"),
    *("tokenizer.json", "tokenizer_config.json"),
    *bert.SETTINGS_FILES,
)


def pull_first(choices: Sequence[HubModel]) -> tuple[HubModel, Path]:
    """The first that is cached, or else that the hub grants. A network failure is an error."""
    refusals = []
    for model in sorted(choices, key=lambda model: not _cached(model)):
        try:
            return model, pull(model)
        except Refused as refusal:
            refusals.append(refusal.message)
    raise OamError("model_unavailable", "the model cannot be had. " + ". ".join(refusals))


def pull(model: HubModel | ModelFolder) -> Path:
    name = shelf.shelf_name(model)
    # Ask first, so that a name that does not exist leaves nothing behind.
    source: Repository | Path
    if isinstance(model, HubModel):
        source = _cached(model) or Repository(model.repository)
    else:
        source = model.path
    try:
        with shelf.working_on(name) as work:
            if not shelf.find(model):  # unless the process that we waited for has done it
                _make(model, source, work, shelf.folder_of(name))
    except OSError as error:
        raise OamError("io_error", f"{model}: could not be stored: {error}") from None
    path = shelf.find(model)
    assert path
    return path


def _cached(model: HubModel) -> Path | None:
    """Its safetensors in the Hugging Face cache."""
    return next((found.path for found in hub_cache.convertible_models(model.repository)), None)


def _make(model: HubModel | ModelFolder, source: Repository | Path, work: Path, home: Path) -> None:
    """A failure leaves only the downloads, for the next try; on a full disk, not even those."""
    try:
        ready, scratch = _emptied(work / "ready"), _emptied(work / "scratch")
        for file in _files(model, source, work / "download", scratch):
            _flush(file.rename(ready / file.name))
        shutil.rmtree(home, ignore_errors=True)
        ready.rename(home)
    except (OSError, RuntimeError) as error:
        if not has_run_out(error, work):
            raise
        shutil.rmtree(work, ignore_errors=True)
        raise OamError("io_error", f"{model}: the disk ran out of space; {REMEDY}") from None
    finally:
        shutil.rmtree(work / "scratch", ignore_errors=True)


def _files(
    model: HubModel | ModelFolder, source: Repository | Path, download: Path, scratch: Path
) -> list[Path]:
    name = str(model)
    if isinstance(source, Repository):
        weights = [file for file in source.files if Path(file).match("model*.safetensors")]
        weights = [file for file in weights if "/" not in file]
        if chosen := choose_gguf(source.files, model.quantization, name):
            projector = choose_projector(source.files, chosen[0])
            return _download(source, [*chosen, *filter(None, [projector])], download, name)
        if not weights or not {"config.json", "tokenizer.json"} <= {*source.files}:
            raise OamError("model_unavailable", f"{name}: holds no GGUF and no safetensors model")
        config = read_json(source.download("config.json", download))
        check_convertible(config, model.quantization, name)
        small = [file for file in _SMALL_FILES if file in source.files]
        room = conversion_bytes(config, sum(map(source.size_bytes, weights)), model.quantization)
        _download(source, [*small, *weights], download, name, room)
        source = download
    elif not (source / "config.json").exists():
        raise OamError("model_unavailable", f"{source}: holds no .gguf file and no config.json")
    announce(f"Converting {name}; this happens once")
    return [convert(source, scratch, model.quantization, name)]


def _download(
    repository: Repository, files: list[str], folder: Path, name: str, more_bytes: int = 0
) -> list[Path]:
    """`more_bytes` must be free afterwards."""
    size = sum(repository.size_bytes(file) for file in files)
    for abandoned in folder.rglob("*.incomplete"):  # the hub client never resumes these
        abandoned.unlink()
    missing = sum(repository.size_bytes(file) for file in files if not (folder / file).exists())
    check_space(folder.parent, missing + more_bytes, name)
    announce(f"Downloading {name} ({readable_size(size)}) from Hugging Face")
    return [repository.download(file, folder) for file in files]


def _emptied(folder: Path) -> Path:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    return folder


def _flush(path: Path) -> None:
    with path.open("rb") as file:
        os.fsync(file.fileno())
