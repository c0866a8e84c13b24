"""The ids that a request may name, and the model behind each."""

from pathlib import Path

from msgspec import Struct

from oam.core.config import config, unaliased
from oam.core.errors import OamError
from oam.core.json import well_formed
from oam.models.choice import is_a_file
from oam.models.model import ModelInfo
from oam.models.pool import ModelFile, UnknownModel, pool
from oam.models.scripted import SCRIPTED
from oam.server.errors import ApiError
from oam.server.exchange import DEFAULT_MODEL
from oam.server.settings import Settings

_LISTED_IDS = 12


class Default(Struct, frozen=True):
    """The model that the server was started with."""


class Remote(Struct, frozen=True):
    """Another server, or Apple's model. Only the user's own alias leads to one."""

    name: str


Target = Default | Remote | ModelFile


class Catalogue:
    def __init__(self, info: ModelInfo, settings: Settings) -> None:
        self.variant = well_formed(info.name)
        own = Path(self.variant).name if self.variant.startswith("/") else self.variant
        self.default_id = DEFAULT_MODEL if own == SCRIPTED else own
        """The most telling of its ids."""
        ids = [settings.default_model, DEFAULT_MODEL, "apple-foundationmodel", self.default_id]
        self._named: dict[str, Default | Remote | str] = dict.fromkeys(ids, Default())
        self._started_with = settings.model
        for alias, target in config().aliases.items():
            self._named[alias] = self._meant_by(target)
        for alias, target in settings.aliases.items():
            if alias == DEFAULT_MODEL:
                raise OamError("usage", f"--model-alias cannot change {alias}; --model does")
            self._named[alias] = meant = self._meant_by(target)
            if isinstance(meant, str) and not _on_disk(meant):
                problem = "no such model is on disk; `oam models` lists those that are"
                raise OamError("usage", f"--model-alias {alias}={target}: {problem}")

    @property
    def default_ids(self) -> list[str]:
        return [name for name, meant in self._named.items() if meant == Default()]

    def at_hand(self, model_id: str) -> Default | Remote | None:
        """None if it takes `find`."""
        meant = self._named.get(self._spelled(model_id))
        return None if isinstance(meant, str) else meant

    def find(self, model_id: str) -> Target:
        """Reads the disk. The id is never taken as a path or a URL, and nothing is fetched."""
        meant = self._named.get(self._spelled(model_id))
        if isinstance(meant, str):
            return on_disk_or_404(meant)
        try:
            return pool.find(model_id) if meant is None else meant
        except UnknownModel:
            known = ", ".join([*self.everything()][:_LISTED_IDS])
            problem = f"The model {model_id[:200]!r} does not exist here. Among those that do:"
            advice = "`oam models pull` gets a model, and --model-alias adds a name."
            raise ApiError(
                404, "model_not_found", f"{problem} {known}. {advice}", "model"
            ) from None

    def everything(self) -> dict[str, Target]:
        """Reads the disk."""
        found = {
            name: _on_disk(meant) if isinstance(meant, str) else meant
            for name, meant in self._named.items()
        }
        for model in pool.on_disk():
            found.setdefault(well_formed(model.name), ModelFile(model.name, model.path))
        return {name: target for name, target in found.items() if target is not None}

    def _spelled(self, model_id: str) -> str:
        """Ollama's clients may add its default tag to any name."""
        return model_id if model_id in self._named else model_id.removesuffix(":latest")

    def _meant_by(self, target: str) -> Default | Remote | str:
        """A string names a file, which may come and go while the server runs."""
        if target in self._named:
            return self._named[target]
        if (name := unaliased(target)) == self._started_with:
            return Default()
        return name if is_a_file(name) else Remote(name)


def on_disk_or_404(name: str) -> ModelFile:
    """For a name that the server's own user has written. It may be a path."""
    if found := _on_disk(name):
        return found
    problem = f"The model {name} is not on disk. `oam models pull {name}` gets it."
    raise ApiError(404, "model_not_found", problem, "model")


def _on_disk(name: str) -> ModelFile | None:
    from oam.store.locate import on_disk

    try:
        found = on_disk(name)
    except OamError:
        return None
    return found and ModelFile(*found)
