"""The Hugging Face cache: a folder for each repository, with a snapshot for each revision."""

from contextlib import suppress
from pathlib import Path

from oam.core.errors import OamError
from oam.core.files import read_json
from oam.store.gguf_names import is_whole
from oam.store.others.repositories import gguf_models
from oam.store.stored import StoredModel

_PREFIX = "models--"


def models() -> list[StoredModel]:
    """Those that are GGUFs."""
    found: dict[str, StoredModel] = {}
    for repository, snapshot in _snapshots():
        with suppress(OSError):
            for model in gguf_models(repository, snapshot, "huggingface"):
                found.setdefault(model.name, model)
    return [*found.values()]


def convertible_models(only: str | None = None) -> list[StoredModel]:
    """Those that are safetensors, whole, and of a kind that oam converts."""
    found: dict[str, StoredModel] = {}
    for repository, snapshot in _snapshots():
        with suppress(OSError, OamError):
            if only in (None, repository) and (size := _convertible_bytes(snapshot)):
                found.setdefault(repository, StoredModel(repository, snapshot, size, "huggingface"))
    return [*found.values()]


def _snapshots() -> list[tuple[str, Path]]:
    """Of each repository, the main branch's comes first, and then the newest."""
    from huggingface_hub import constants

    found = []
    with suppress(OSError):
        for folder in sorted(Path(constants.HF_HUB_CACHE).absolute().glob(f"{_PREFIX}*--*")):
            with suppress(OSError):
                reference = folder / "refs/main"
                main = reference.read_text(errors="replace").strip() if reference.exists() else ""
                snapshots = [*folder.glob("snapshots/*")]
                snapshots.sort(key=lambda path: (path.name != main, -path.stat().st_mtime))
                repository = folder.name.removeprefix(_PREFIX).replace("--", "/")
                found += [(repository, snapshot) for snapshot in snapshots]
    return found


def _convertible_bytes(snapshot: Path) -> int:
    """0 if a file is missing: the cache holds only those that some program has asked for."""
    weights = sorted(snapshot.glob("model*.safetensors"))
    if not (weights and is_whole([path.name for path in weights])):
        return 0
    from oam.store import bert  # loads the converter
    from oam.store.convert import check_convertible

    config = read_json(snapshot / "config.json")
    check_convertible(config, None, snapshot.name)
    needed = ["tokenizer.json", "tokenizer_config.json"]
    if config["model_type"] in bert.MODEL_TYPES and not bert.is_reranker(config):
        needed += ["modules.json", bert.POOLING_FILE, "sentence_bert_config.json"]
    if not all((snapshot / name).exists() for name in needed):
        return 0
    return sum(path.stat().st_size for path in weights)
