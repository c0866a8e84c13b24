"""What a model's file says of it, without loading it. These calls block."""

import functools
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from oam.core.errors import OamError
from oam.models.model import ModelInfo
from oam.models.pool import ModelFile

if TYPE_CHECKING:
    from oam.engine.llama.metadata import Header

_REMEMBERED = 256


class Facts(NamedTuple):
    header: Header
    modified_at: datetime
    size_bytes: int


def facts_of(file: ModelFile) -> Facts:
    return _facts(file.path, _modified_at(file))


def info_of(file: ModelFile, context_size: int | None) -> ModelInfo:
    """Of a language model. The first call reads its vocabulary, which is slower than its header."""
    return _info(file, context_size, _modified_at(file))


def _modified_at(file: ModelFile) -> datetime:
    try:
        return datetime.fromtimestamp(file.path.stat().st_mtime, UTC)
    except OSError as error:
        raise OamError("model_unavailable", f"{file.name}: {error.strerror}") from None


@functools.lru_cache(_REMEMBERED)
def _facts(path: Path, modified_at: datetime) -> Facts:
    from oam.engine.llama.metadata import read_header  # loads llama.cpp

    header = read_header(path)
    return Facts(header, modified_at, sum(header.tensor_bytes.values()))


@functools.lru_cache(_REMEMBERED)
def _info(file: ModelFile, context_size: int | None, _: datetime) -> ModelInfo:
    from oam.models.local.loader import describe

    return describe(*file, context_size)
