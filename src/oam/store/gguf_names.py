"""Choosing among the GGUF files of a repository or folder."""

import re
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from oam.core.errors import OamError

_PREFERRED = ("Q4_K_M", "Q4_0", "Q4_K_S", "Q5_K_M", "Q6_K", "Q8_0")
_QUANTIZATION = re.compile(
    r"(?<![a-z0-9])(?:ud-)?(?:[it]?q\d\w*|b?f(?:16|32)|(?:mx|nv)fp4\w*)(?![a-z0-9])"
)
_VARIANT = re.compile(rf"mmproj|\.gguf$|{_QUANTIZATION.pattern}")
_NAMELESS = ("", "model")
_PART = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")
_DRAFT_HEADS = ("mtp-", "eagle3-", "dflash-", "dspark-")


def is_model(file: str) -> bool:
    """Not one of the files that accompany a model."""
    name = Path(file).name
    is_draft_head = name.lower().startswith(_DRAFT_HEADS) or any(h in name for h in _DRAFT_HEADS)
    # A model that was quantized with an importance matrix may say so beside its quantization.
    is_matrix = "imatrix" in name.lower() and not _QUANTIZATION.search(name.lower())
    return name.endswith(".gguf") and not (_is_projector(file) or is_draft_head or is_matrix)


def _is_projector(file: str) -> bool:
    return file.endswith(".gguf") and "mmproj" in Path(file).name.lower()


def choose_projector(files: Collection[str], model: str) -> str | None:
    """A vision model's `mmproj` file. Where several models lie together, it must name its own."""
    only = len({_family(file) for file in files if is_model(file)}) == 1
    projectors = [file for file in files if _is_projector(file)]
    fitting = [file for file in projectors if _family(file) in (_family(model), *_NAMELESS * only)]
    return min(fitting, key=lambda file: ("f16" not in file.lower(), len(file), file), default=None)


def projector_beside(model: Path) -> Path | None:
    name = choose_projector([file.name for file in model.parent.glob("*.gguf")], model.name)
    return model.with_name(name) if name else None


def _family(file: str) -> str:
    """Its name, less what differs between the files of one model."""
    return re.sub(r"[\W_]", "", _VARIANT.sub("", _PART.sub("", Path(file).name.lower())))


def quantization_of(file: str) -> str:
    """Empty if its name does not say."""
    found = _QUANTIZATION.findall(Path(file).stem.lower())
    return str(found[-1]).upper() if found else ""


def is_whole(parts: Sequence[str]) -> bool:
    """Of a split GGUF, or of split safetensors."""
    split = re.search(r"-of-(\d+)\.\w+$", parts[0])
    return not split or int(split[1]) == len(parts)


def models_among(files: Iterable[str]) -> dict[str, list[str]]:
    """The parts of each, in order."""
    models: dict[str, list[str]] = {}
    for file in sorted(files):
        if is_model(file):
            models.setdefault(_PART.sub("", file), []).append(file)
    return models


def choose_gguf(files: Iterable[str], quantization: str | None, name: str) -> list[str]:
    """The file, or all parts of it in order; empty if there is no GGUF at all."""
    models = models_among(files)
    if not models or (len(models) == 1 and not quantization):
        return next(iter(models.values()), [])
    for wanted in [quantization] if quantization else _PREFERRED:
        tag = re.compile(rf"(?:^|[-_./]){re.escape(wanted)}(?:[-./])", re.IGNORECASE)
        if matches := [model for model in models if tag.search(model)]:
            return models[min(matches, key=len)]
    raise OamError(
        "model_unavailable",
        f"{name}: name one of its files' quantizations after a colon; it has {', '.join(models)}",
    )
