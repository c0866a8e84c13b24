"""Lends out the models on disk: each loaded once, on demand, and all within one memory budget.

A server lends a model for each request, and lets the pool decide when it leaves:

    with await pool.lend(pool.find(name), keep_alive_seconds=60) as model: ...
    with await pool.lend_encoder(Embedder, pool.find(name)) as embedder: ...

A program opens one, and it stays until it is closed. All models share the cores: `engine/cores.py`.
"""

import asyncio
import math
import threading
import time
from concurrent.futures import Future
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from oam.core.config import config
from oam.core.errors import OamError
from oam.models.leases import Hold, Lease
from oam.models.loadable import Loadable
from oam.models.residents import Claim, Residents

if TYPE_CHECKING:
    from oam.engine.llama.metadata import Kind
    from oam.models.encoders.loaded import LoadedEncoder
    from oam.store.stored import StoredModel


_BUDGET_SHARE = 0.75
"""The rest of the memory is for the process itself, and for everything else."""
FOUND_SECONDS = 2
"""A name means the same file for so long, which spares a busy server most looks at the disk."""


class ModelFile(NamedTuple):
    """From `Pool.find`, or `ModelFile(*obtain(name))` for a name that the user has given."""

    name: str
    path: Path


class UnknownModel(OamError):
    """No model on disk has the name."""


class LoadedModel(NamedTuple):
    name: str
    path: Path
    kind: Kind
    size_bytes: int
    """What counts against the budget."""
    context_size: int
    users: int
    expires_at: float | None
    """As `time.time()`, were its users to finish now. None if it stays."""


class Pool:
    """Use the process's one, `pool`. By default, the budget is three quarters of the memory."""

    def __init__(self, budget_bytes: int | None = None) -> None:
        self._budget_bytes = budget_bytes
        self._residents = Residents(lambda: self.budget_bytes)
        self._found: dict[str, ModelFile] = {}
        self._found_until = 0.0

    @property
    def budget_bytes(self) -> int:
        from oam.engine.machine import memory_bytes

        return self._budget_bytes or int(memory_bytes() * _BUDGET_SHARE)

    def on_disk(self) -> list[StoredModel]:
        """Those that `find` finds by their `name`. `read_header(path).kind` tells their kind."""
        from oam.store.inventory import ready_models

        return ready_models()

    def find(self, name: str) -> ModelFile:
        """For a name from anyone: it is never taken as a path, and nothing is fetched or converted.

        It takes what `oam models` lists, short names, and the config's aliases of local models.
        `system` is oam's default here, whichever model a server has been started with.
        Raises `UnknownModel`.
        """
        if time.monotonic() > self._found_until:
            self._found, self._found_until = {}, time.monotonic() + FOUND_SECONDS
        if not (found := self._found.get(name)):
            found = self._found[name] = _looked_up(name)
        return found

    async def lend(
        self,
        file: ModelFile,
        *,
        context_size: int | None = None,
        keep_alive_seconds: float | None = None,
    ) -> Lease:
        """A language model, for one request. Close the lease at its end; that never blocks.

        Idle models leave to make room. If those in use must too, this waits for them, and they
        take no new request meanwhile, so hold one lease at a time. Cancelling is safe.
        The model then stays for `keep_alive_seconds` after its last use: for ever if negative,
        and if None for as long as an earlier request asked, or five minutes.
        Each `context_size` is a model of its own.
        """
        hold = await self._lend(Loadable(*file, context_size), keep_alive_seconds)
        return Lease(hold, self._residents.check_not_forked)

    async def lend_encoder[E: LoadedEncoder](
        self, kind: type[E], file: ModelFile, *, keep_alive_seconds: float | None = None
    ) -> Hold[E]:
        """As `lend`, for an `Embedder` or a `Reranker`. Their calls block, so use a thread."""
        return await self._lend(Loadable(*file, encoder=kind), keep_alive_seconds)

    def open(
        self,
        file: ModelFile,
        context_size: int | None = None,
        *,
        keep_alive_seconds: float | None = None,
    ) -> Lease:
        """Blocks while it loads, but never waits for room. By default it leaves with its lease.

        A request for a model that does not fit beside it is refused meanwhile.
        """
        what = Loadable(*file, context_size)
        claim = Claim(what, is_lasting=True, keep_alive_seconds=keep_alive_seconds)
        return Lease(self._residents.hold(claim), self._residents.check_not_forked)

    def open_encoder[E: LoadedEncoder](self, kind: type[E], file: ModelFile) -> Hold[E]:
        return self._residents.hold(Claim(Loadable(*file, encoder=kind), is_lasting=True))

    def unload(self, file: ModelFile) -> bool:
        """As soon as nobody uses it; this does not wait. False if it is not loaded."""
        return self._residents.expire(lambda what: what.path == file.path)

    def loaded(self) -> list[LoadedModel]:
        found = []
        for resident in self._residents.loaded():
            what, left = resident.what, resident.seconds_left
            if model := resident.model:
                window = model.max_tokens if what.encoder else model.info.context_size
                stays = left == math.inf or resident.lasting_holds
                use = len(resident.holds), None if stays else time.time() + left
                found.append(
                    LoadedModel(what.name, what.path, what.kind, what.size_bytes, window, *use)
                )
        return found

    async def _lend(self, what: Loadable, keep_alive_seconds: float | None) -> Hold[Any]:
        claim = Claim(what, is_lasting=False, keep_alive_seconds=keep_alive_seconds)
        if hold := self._residents.hold_at_once(claim):
            return hold
        holding: Future[Hold[Any]] = Future()
        holding.set_running_or_notify_cancel()

        def wait_and_load() -> None:
            try:
                holding.set_result(self._residents.hold(claim))
            except Exception as error:
                holding.set_exception(error)

        # Not the loop's own threads: the requests that this may wait for need those.
        threading.Thread(target=wait_and_load, name="oam-loading", daemon=True).start()
        try:
            return await asyncio.wrap_future(holding)
        except asyncio.CancelledError:
            self._residents.withdraw(claim)
            holding.add_done_callback(_give_back)
            raise


def _give_back(holding: Future[Hold[Any]]) -> None:
    if not holding.exception():
        holding.result().close()


def _looked_up(name: str) -> ModelFile:
    from oam.store.locate import by_name, on_disk

    target = config().aliases.get(name)
    if found := on_disk(target) if target else by_name(name):  # the user has written the target
        return ModelFile(*found)
    raise UnknownModel(
        "model_unavailable",
        f"no model on disk is called {name[:200]!r}; `oam models` lists them, and"
        " `oam models pull` gets one",
    )


pool = Pool()
