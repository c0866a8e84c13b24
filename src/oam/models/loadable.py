"""What the pool can load: a file, as a language model or an encoder, and its memory."""

import functools
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from oam.engine.llama.metadata import Kind
    from oam.models.encoders.loaded import LoadedEncoder
    from oam.models.local.model import LocalModel

_PASS_BYTES = 128 * 2**20
"""An allowance for the buffers of a pass, and the tokenizer."""


@dataclass(frozen=True)
class Loadable:
    """Two that are equal are loaded once, under the first one's name."""

    name: str = field(compare=False)
    path: Path
    context_size: int | None = None
    encoder: type[LoadedEncoder] | None = None
    written_at: int = field(init=False, default=0)
    """A file that has been replaced is another model."""

    def __post_init__(self) -> None:
        with suppress(OSError):  # loading it will say so
            object.__setattr__(self, "written_at", self.path.stat().st_mtime_ns)

    @property
    def kind(self) -> Kind:
        return self.encoder.KIND if self.encoder else "a language model"

    @functools.cached_property
    def size_bytes(self) -> int:
        """The most that it comes to take: with a full window, and its share of idle prompts."""
        from oam.engine.llama.footprint import footprint_of  # loads llama.cpp
        from oam.engine.llama.metadata import read_header

        header = read_header(self.path)
        footprint = footprint_of(header)
        if self.encoder:
            return footprint.weight_bytes + _PASS_BYTES
        from oam.engine.machine import idle_prefix_bytes
        from oam.models.local.loader import window_of
        from oam.store.inventory import projector_of

        caches = window_of(header, self.context_size) * footprint.token_bytes + idle_prefix_bytes()
        projector = projector_of(self.path)
        weights = footprint.weight_bytes + (projector.stat().st_size if projector else 0)
        return weights + caches + _PASS_BYTES

    def load(self) -> LocalModel | LoadedEncoder:
        if self.encoder:
            return self.encoder(self.name, self.path)
        from oam.models.local.loader import load  # loads llama.cpp

        return load(self.name, self.path, self.context_size)
