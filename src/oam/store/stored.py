"""A model on this machine, whoever keeps it."""

from pathlib import Path
from typing import Literal, NamedTuple

Keeper = Literal["oam", "ollama", "lmstudio", "huggingface"]


class StoredModel(NamedTuple):
    name: str
    """As it is listed."""
    path: Path
    """Its GGUF, or a folder of safetensors that has yet to be converted."""
    size_bytes: int
    keeper: Keeper = "oam"
    """The files of any other are only ever read."""
    other_names: tuple[str, ...] = ()
    projector: Path | None = None
    """A vision model's second file, where its name does not give it away."""
    unused: str = ""
    """What its keeper applies to it, and oam does not."""

    @property
    def is_converted(self) -> bool:
        return not self.path.is_dir()
