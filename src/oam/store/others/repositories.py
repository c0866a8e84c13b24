"""The GGUF models in a local copy of a Hugging Face repository."""

from contextlib import suppress
from pathlib import Path

from oam.core.errors import OamError
from oam.store.gguf_names import choose_gguf, is_whole, models_among, quantization_of
from oam.store.stored import Keeper, StoredModel


def gguf_models(repository: str, folder: Path, keeper: Keeper) -> list[StoredModel]:
    """Each is `org/repo:QUANT`. The one that a download would choose is also `org/repo`."""
    files = [str(path.relative_to(folder)) for path in folder.rglob("*.gguf") if path.is_file()]
    whole = {file: parts for file, parts in models_among(files).items() if is_whole(parts)}
    usual: list[str] = []
    with suppress(OamError):
        usual = choose_gguf([part for parts in whole.values() for part in parts], None, repository)
    quantizations = [*map(quantization_of, whole)]
    found = []
    for (file, parts), quantization in zip(whole.items(), quantizations, strict=True):
        is_telling = quantization and quantizations.count(quantization) == 1
        name = f"{repository}:{quantization if is_telling else Path(file).stem}"
        size = sum((folder / part).stat().st_size for part in parts)
        other_names = (repository,) if parts == usual else ()
        found.append(StoredModel(name, folder / parts[0], size, keeper, other_names))
    return found
