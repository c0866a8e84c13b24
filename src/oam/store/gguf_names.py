"""Choosing among the GGUF files of a repository or folder."""

import re
from collections.abc import Iterable

from oam.core.errors import OamError

_PREFERRED = ("Q4_K_M", "Q4_0", "Q4_K_S", "Q5_K_M", "Q6_K", "Q8_0")
_PART = re.compile(r"-\d{5}-of-\d{5}(?=\.gguf$)")


def choose_gguf(files: Iterable[str], quantization: str | None, name: str) -> list[str]:
    """The file, or all parts of it in order; empty if there is no GGUF at all."""
    models: dict[str, list[str]] = {}
    for file in sorted(files):
        if file.endswith(".gguf") and "mmproj" not in file.lower():
            models.setdefault(_PART.sub("", file), []).append(file)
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
