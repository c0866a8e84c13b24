"""Gives each request the model that it names, for as long as it runs."""

import asyncio
import math
import threading
import time
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from oam.models.choice import open_model
from oam.models.leases import Hold
from oam.models.model import Model
from oam.models.pool import FOUND_SECONDS, ModelFile, pool
from oam.server.catalogue import Catalogue, Default, Remote, Target, on_disk_or_404
from oam.server.errors import bad_field
from oam.server.model_facts import facts_of
from oam.server.settings import Settings

if TYPE_CHECKING:
    from oam.models.encoders.loaded import LoadedEncoder


class Lender:
    """A default model that is a `file` is the pool's: it stays until another needs its room."""

    def __init__(self, default: Model, file: ModelFile | None, settings: Settings) -> None:
        self.catalogue = Catalogue(default.info, settings)
        self.default_info = default.info
        self.default_file = file
        self._default = None if file else default
        self._settings = settings
        self._remotes: dict[Remote, Model] = {}
        self._opening = threading.Lock()
        self._encoders: dict[tuple[type[LoadedEncoder], str], ModelFile] = {}
        """Those found lately: beside one short text's pass, a look at the disk is slow."""
        self._encoders_until = 0.0

    async def find(self, model_id: str) -> Target:
        """For a model that is to write."""
        return self.catalogue.at_hand(model_id) or await asyncio.to_thread(self._writer, model_id)

    async def lend(
        self, target: Target, keep_alive_seconds: float | None = None
    ) -> AbstractContextManager[Model]:
        """May wait for room, and for the model to load."""
        if isinstance(target, Remote):
            model = self._remotes.get(target) or await asyncio.to_thread(self._opened, target)
            return nullcontext(model)
        if isinstance(target, Default) and self._default:
            return nullcontext(self._default)
        file = self.file_of(target)
        assert file
        if keep_alive_seconds is None and isinstance(target, Default):
            keep_alive_seconds = math.inf
        size = self._settings.context_size
        return await pool.lend(file, context_size=size, keep_alive_seconds=keep_alive_seconds)

    async def lend_encoder[E: LoadedEncoder](
        self, kind: type[E], model_id: str, keep_alive_seconds: float | None
    ) -> Hold[E]:
        """The default model's ids stand for the default of this kind."""
        if time.monotonic() > self._encoders_until:
            self._encoders, self._encoders_until = {}, time.monotonic() + FOUND_SECONDS
        if not (file := self._encoders.get((kind, model_id))):
            file = await asyncio.to_thread(self._encoder, kind, model_id)
            self._encoders[kind, model_id] = file
        return await pool.lend_encoder(kind, file, keep_alive_seconds=keep_alive_seconds)

    def file_of(self, target: Target) -> ModelFile | None:
        if isinstance(target, ModelFile):
            return target
        return self.default_file if isinstance(target, Default) else None

    def _writer(self, model_id: str) -> Target:
        target = self.catalogue.find(model_id)
        if isinstance(target, ModelFile) and (header := facts_of(target).header).is_encoder:
            raise bad_field("invalid_value", "model", f"it is {header.kind}, which writes no text")
        return target

    def _encoder(self, kind: type[LoadedEncoder], model_id: str) -> ModelFile:
        target = self.catalogue.find(model_id)
        if isinstance(target, Default):
            target = on_disk_or_404(kind.chosen(None))
        if isinstance(target, Remote) or facts_of(target).header.kind != kind.KIND:
            problem = f"{kind.KIND} on this machine is needed here, such as {kind.DEFAULT}"
            raise bad_field("invalid_value", "model", problem)
        return target

    def _opened(self, target: Remote) -> Model:
        with self._opening:
            if target not in self._remotes:
                self._remotes[target] = open_model(
                    target.name, permissive=self._settings.permissive
                )
            return self._remotes[target]
