"""One loaded local model for all who open it, until the last of them has closed it."""

import atexit
import os
import threading
import weakref
from collections.abc import AsyncGenerator
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from oam.core.errors import OamError
from oam.families.step import Step
from oam.models.model import Delta, StepEnd, Wrapper

if TYPE_CHECKING:
    from oam.models.local.model import LocalModel

_Key = tuple[Path, int | None]


class _Loaded(NamedTuple):
    model: "LocalModel"
    leases: "weakref.WeakSet[Lease]"


class Lease(Wrapper):
    """One opener's hold on a shared model. Its other attributes are the model's own."""

    def __init__(self, pool: "_Pool", key: _Key, model: "LocalModel") -> None:
        self.local = self._model = model
        self._pool = pool
        self._key = key
        self._is_closed = False

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "local"), name)

    def step(self, step: Step) -> AsyncGenerator[Delta | StepEnd, None]:
        self._check_usable()
        return super().step(step)

    async def count_tokens(self, step: Step) -> int:
        self._check_usable()
        return await super().count_tokens(step)

    async def fits(self, step: Step, limit_tokens: int) -> bool:
        self._check_usable()
        return await super().fits(step, limit_tokens)

    async def persist(self, *, conversation: bool) -> None:
        self._check_usable()
        await super().persist(conversation=conversation)

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._pool.take_back(self._key, self)

    def _check_usable(self) -> None:
        self._pool.check_not_forked()
        if self._is_closed:
            raise OamError("model_unavailable", "the model has been closed")


class _Pool:
    def __init__(self) -> None:
        self._loaded: dict[_Key, _Loaded] = {}
        self._lock = threading.Lock()
        self._has_threads = False
        self._is_forked = False
        os.register_at_fork(after_in_child=self._note_fork)

    def lend(self, name: str, context_size: int | None) -> Lease:
        from oam.store.locate import obtain

        self.check_not_forked()
        with self._lock:
            real_name, path = obtain(name)
            key = (path, context_size)
            if key not in self._loaded:
                from oam.models.local.loader import load  # loads llama.cpp

                self._has_threads = True
                self._loaded[key] = _Loaded(load(real_name, path, context_size), weakref.WeakSet())
            lease = Lease(self, key, self._loaded[key].model)
            self._loaded[key].leases.add(lease)
            return lease

    def take_back(self, key: _Key, lease: Lease) -> None:
        """A lease that is dropped unclosed does not count, but neither does it unload."""
        if self._is_forked:
            return
        with self._lock:
            self._loaded[key].leases.discard(lease)
            if not self._loaded[key].leases:
                self._loaded.pop(key).model.close()

    def check_not_forked(self) -> None:
        if self._is_forked:
            raise OamError(
                "model_unavailable",
                "this process was forked after a local model was loaded, and llama.cpp's threads"
                " do not survive a fork; use multiprocessing.get_context('spawn'), or open the"
                " model only in the children",
            )

    def _note_fork(self) -> None:
        self._is_forked = self._has_threads or self._lock.locked()
        for loaded in self._loaded.values():
            atexit.unregister(loaded.model.close)  # it would wait for threads that are not there


lend = _Pool().lend
