"""The loaded models: who holds each, and when one must leave. Any thread may call; calls block."""

import atexit
import ctypes
import math
import os
import sys
import threading
import time
import weakref
from collections.abc import Callable
from typing import Any

from oam.core.errors import OamError
from oam.core.sizes import readable_size
from oam.models.leases import Hold
from oam.models.loadable import Loadable

KEEP_ALIVE_SECONDS = 300.0
_LOOK_AGAIN_SECONDS = 1
"""A hold that is dropped unclosed wakes nobody."""


class Resident:
    def __init__(self, what: Loadable) -> None:
        self.what = what
        self.model: Any = None
        """None while it loads and while it unloads."""
        self.holds: weakref.WeakSet[Hold[Any]] = weakref.WeakSet()
        self.lasting_holds: weakref.WeakSet[Hold[Any]] = weakref.WeakSet()
        """Those of the holds that no request's end will give back."""
        self.keep_alive_seconds: float | None = None
        """None until a request has asked for it."""
        self.last_used = time.monotonic()

    @property
    def is_idle(self) -> bool:
        return self.model is not None and not self.holds

    @property
    def seconds_left(self) -> float:
        idle_seconds = 0 if self.holds else time.monotonic() - self.last_used
        return max(0, (self.keep_alive_seconds or 0) - idle_seconds)


class Claim:
    """One caller's wish for a model, while it waits."""

    def __init__(
        self, what: Loadable, *, is_lasting: bool, keep_alive_seconds: float | None = None
    ) -> None:
        self.what = what
        self.is_lasting = is_lasting
        self.keep_alive_seconds = keep_alive_seconds
        self.is_withdrawn = False
        self.in_its_way: list[Resident] = []
        """They take no later request, so that it does not wait for ever."""


class Residents:
    def __init__(self, budget_bytes: Callable[[], int]) -> None:
        self._budget_bytes = budget_bytes
        self._residents: dict[Loadable, Resident] = {}
        self._line: list[Claim] = []
        self._changed = threading.Condition()
        self._loading = threading.Lock()
        self._is_sweeping = self._has_threads = self._is_forked = False
        os.register_at_fork(after_in_child=self._note_fork)

    def loaded(self) -> list[Resident]:
        with self._changed:
            return [resident for resident in self._residents.values() if resident.model]

    def hold_at_once(self, claim: Claim) -> Hold[Any] | None:
        """The one call that never waits. None unless the model is loaded and free to take."""
        self.check_not_forked()
        with self._changed:
            return self._hold_if_loaded(claim)

    def hold(self, claim: Claim) -> Hold[Any]:
        """Makes room and loads, if need be."""
        self.check_not_forked()
        self._has_threads = True
        if self._residents or not claim.is_lasting:
            _ = claim.what.size_bytes  # reads the file: not under the lock, nor after an unload
        with self._changed:
            self._line.append(claim)
            try:
                if hold := self._wait_for_room(claim):
                    return hold
            finally:
                self._line.remove(claim)
                self._changed.notify_all()
            resident = self._residents[claim.what] = Resident(claim.what)
        try:
            with self._loading:
                model = claim.what.load()
        except BaseException:
            with self._changed:
                del self._residents[claim.what]
                self._changed.notify_all()
            raise
        with self._changed:
            resident.model = model
            self._changed.notify_all()
            return self._new_hold(resident, claim)

    def withdraw(self, claim: Claim) -> None:
        with self._changed:
            claim.is_withdrawn = True
            self._changed.notify_all()

    def expire(self, is_meant: Callable[[Loadable], bool]) -> bool:
        """Those that are meant leave as soon as nobody holds them. False if there is none."""
        with self._changed:
            meant = [resident for resident in self.loaded() if is_meant(resident.what)]
            for resident in meant:
                resident.keep_alive_seconds = 0
            self._changed.notify_all()
            self._start_sweeping()
            return bool(meant)

    def check_not_forked(self) -> None:
        if self._is_forked:
            raise OamError(
                "model_unavailable",
                "this process was forked after a local model was loaded, and llama.cpp's threads"
                " do not survive a fork; use multiprocessing.get_context('spawn'), or open the"
                " model only in the children",
            )

    # The methods from here to `_give_back` run under the lock.

    def _wait_for_room(self, claim: Claim) -> Hold[Any] | None:
        """A hold if the model turns out to be loaded. Requests get room in the order they came."""
        while not claim.is_withdrawn:
            if hold := self._hold_if_loaded(claim):
                return hold
            first = next((other for other in self._line if other.what not in self._residents), None)
            if claim.what not in self._residents and (claim.is_lasting or claim is first):
                claim.in_its_way = self._in_the_way_of(claim)
                if not claim.in_its_way:
                    return None
                if idle := next((other for other in claim.in_its_way if other.is_idle), None):
                    self._unload(idle)
                    continue
            self._changed.wait(_LOOK_AGAIN_SECONDS)
        raise OamError("cancelled", "the request was withdrawn")

    def _hold_if_loaded(self, claim: Claim) -> Hold[Any] | None:
        resident = self._residents.get(claim.what)
        if not (resident and resident.model):
            return None
        earlier = self._line[: self._line.index(claim)] if claim in self._line else self._line
        if not claim.is_lasting and any(resident in other.in_its_way for other in earlier):
            return None
        return self._new_hold(resident, claim)

    def _in_the_way_of(self, claim: Claim) -> list[Resident]:
        """Idle ones go first, and the longest unused. One model alone may exceed the budget."""
        staying = [*self._residents.values()]
        staying.sort(key=lambda other: (bool(other.holds), other.last_used))
        movable = [r for r in staying if (r.is_idle if claim.is_lasting else not r.lasting_holds)]
        leaving = []
        while staying and self._exceeds_budget(claim, staying):
            if movable:
                leaving.append(movable.pop(0))
                staying.remove(leaving[-1])
            elif claim.is_lasting:
                break  # a program that opens several models gets them
            else:
                raise self._no_room(claim, staying)
        return leaving

    def _exceeds_budget(self, claim: Claim, beside: list[Resident]) -> bool:
        taken = sum(resident.what.size_bytes for resident in beside)
        return taken + claim.what.size_bytes > self._budget_bytes()

    def _no_room(self, claim: Claim, beside: list[Resident]) -> OamError:
        size, budget = map(readable_size, (claim.what.size_bytes, self._budget_bytes()))
        others = ", ".join(resident.what.name for resident in beside)
        return OamError(
            "model_unavailable",
            f"{claim.what.name} takes up to {size}, which does not fit beside {others} in the"
            f" {budget} that models may take; see OAM_MEMORY_MB and --context-size",
        )

    def _new_hold(self, resident: Resident, claim: Claim) -> Hold[Any]:
        hold = Hold(resident.model, lambda hold: self._give_back(resident, hold))
        resident.holds.add(hold)
        resident.last_used = time.monotonic()
        if claim.is_lasting:
            resident.lasting_holds.add(hold)
        if (seconds := claim.keep_alive_seconds) is not None:
            resident.keep_alive_seconds = math.inf if seconds < 0 else seconds
        elif not (claim.is_lasting or resident.keep_alive_seconds):
            resident.keep_alive_seconds = KEEP_ALIVE_SECONDS
        if resident.keep_alive_seconds is not None:
            self._start_sweeping()
        return hold

    def _unload(self, resident: Resident) -> None:
        """Lets go of the lock meanwhile. The model's memory counts until it is free."""
        model, resident.model = resident.model, None
        self._changed.release()
        try:
            model.close()
            _return_free_memory()
        finally:
            self._changed.acquire()
            del self._residents[resident.what]
            self._changed.notify_all()

    def _start_sweeping(self) -> None:
        if not self._is_sweeping:
            self._is_sweeping = True
            threading.Thread(target=self._sweep, name="oam-pool", daemon=True).start()

    def _give_back(self, resident: Resident, hold: Hold[Any]) -> None:
        """A lasting hold's model is free on return. A request leaves that to the sweep."""
        if self._is_forked:
            return
        with self._changed:
            is_lasting = hold in resident.lasting_holds
            resident.holds.discard(hold)
            resident.lasting_holds.discard(hold)
            resident.last_used = time.monotonic()
            if self._line or resident.seconds_left < _LOOK_AGAIN_SECONDS:  # else it is no news
                self._changed.notify_all()
            if is_lasting and resident.is_idle and not resident.seconds_left:
                self._unload(resident)

    def _sweep(self) -> None:
        """Runs for as long as any model that a request has asked for is loaded."""
        with self._changed:
            while lent := [r for r in self.loaded() if r.keep_alive_seconds is not None]:
                if expired := next((r for r in lent if r.is_idle and not r.seconds_left), None):
                    self._unload(expired)
                else:
                    waits = [resident.seconds_left for resident in lent if resident.is_idle]
                    self._changed.wait(min([_LOOK_AGAIN_SECONDS, *waits]))
            self._is_sweeping = False

    def _note_fork(self) -> None:
        self._is_forked = self._has_threads
        for resident in self._residents.values():
            if resident.model:  # closing it would wait for threads that are not there
                atexit.unregister(resident.model.close)


def _return_free_memory() -> None:
    """glibc keeps what a thread has freed in that thread's arena, and each model has its own."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(0)
