"""From a decoded request to its model, and on to the one path."""

import time
from collections.abc import Callable
from contextlib import AbstractContextManager

from msgspec.structs import replace

from oam.core.events import Usage
from oam.models.model import Model
from oam.models.pool import pool
from oam.server.catalogue import Target
from oam.server.completions import Completions, Emit, Prepared
from oam.server.exchange import Chat, Choice, Reply
from oam.server.gate import Gate
from oam.server.hidden_rounds import HiddenRounds
from oam.server.lender import Lender
from oam.server.settings import Settings

_NOTHING = Reply([Choice(index=0, text="", ending="end", usage=Usage())])


class Serving:
    def __init__(self, lender: Lender, settings: Settings) -> None:
        self.gate = Gate(settings.max_concurrent or lender.default_info.parallel_steps)
        self._lender = lender
        self._settings = settings
        self._hidden = HiddenRounds()

    async def reply(
        self,
        chat: Chat,
        emit: Emit,
        on_prepared: Callable[[Prepared], None],
        on_progress: Callable[[], None],
    ) -> Reply:
        target, began = await self._lender.find(chat.model), time.monotonic()
        if not chat.entries and chat.keep_alive_seconds == 0:
            if file := self._lender.file_of(target):
                pool.unload(file)
            return _NOTHING
        with await self._lend(target, chat, on_progress) as model:
            if not chat.entries:
                return _NOTHING
            load_seconds, completions = time.monotonic() - began, self._on(model)
            prepared = await completions.prepared(chat, on_progress)
            on_prepared(prepared)
            reply = await completions.run(prepared.chat, emit, on_progress)
        return replace(reply, load_seconds=load_seconds)

    async def count_tokens(self, chat: Chat) -> int:
        """Takes no slot: clients send these in bursts."""
        with await self._lender.lend(await self._lender.find(chat.model)) as model:
            return await self._on(model).count_tokens(chat)

    async def _lend(
        self, target: Target, chat: Chat, on_progress: Callable[[], None]
    ) -> AbstractContextManager[Model]:
        with self.gate.waiting(on_progress):
            return await self._lender.lend(target, chat.keep_alive_seconds)

    def _on(self, model: Model) -> Completions:
        return Completions(model, self._settings, self.gate, self._hidden)
