"""The thread that owns the runner, and the door to it from any event loop."""

import asyncio
import queue
import threading
from collections.abc import AsyncGenerator, Callable
from collections.abc import Sequence as Items
from concurrent.futures import Future
from contextlib import suppress

from oam.core.errors import OamError
from oam.engine.pass_costs import PassCosts
from oam.engine.prefix_cache import PrefixCache
from oam.engine.request import Finish, Piece, Request, Techniques
from oam.engine.runner import Logits, Runner, Span
from oam.engine.scheduler import Scheduler
from oam.engine.sequence import Sequence
from oam.engine.vocabulary import Vocabulary


class Engine:
    def __init__(
        self,
        runner: Runner,
        vocabulary: Vocabulary,
        cache: PrefixCache,
        costs: PassCosts,
        capacity: int,
        techniques: Techniques,
    ) -> None:
        self._runner = runner
        self._vocabulary = vocabulary
        self._cache = cache
        self._costs = costs
        self._techniques = techniques
        self._scheduler = Scheduler(cache, costs, capacity, can_rewind=runner.can_rewind)
        self._inbox: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._closing = threading.Lock()
        self._is_closed = False
        self._thread = threading.Thread(target=self._serve, name="oam-engine", daemon=True)
        self._thread.start()

    async def generate(self, request: Request) -> AsyncGenerator[Piece | Finish]:
        """Ends with a `Finish`. Closing the stream stops the request and frees its slot."""
        loop = asyncio.get_running_loop()
        reports: asyncio.Queue[Piece | Finish | Exception] = asyncio.Queue()

        def report(item: Piece | Finish | Exception) -> None:
            with suppress(RuntimeError):  # the loop has closed
                loop.call_soon_threadsafe(reports.put_nowait, item)

        sequence = await asyncio.to_thread(
            Sequence, request, self._vocabulary, self._techniques, report
        )
        self._submit(lambda: self._scheduler.add(sequence))
        try:
            while isinstance(item := await reports.get(), Piece):
                yield item
        finally:
            self._inbox.put(lambda: self._scheduler.cancel(sequence))
        if isinstance(item, Exception):
            raise item
        yield item

    async def persist(self, tokens: Items[int]) -> None:
        """Put the state of these tokens, as far as it is known, into the disk cache."""
        done: Future[None] = Future()
        done.set_running_or_notify_cancel()

        def job() -> None:
            try:
                self._cache.persist(tokens)
            finally:
                done.set_result(None)

        self._submit(job)
        await asyncio.wrap_future(done)

    def close(self) -> None:
        """Waits for the pass that is running. Requests still open fail as cancelled."""
        with self._closing:
            self._is_closed = True
            self._inbox.put(None)
        self._thread.join()

    def _submit(self, job: Callable[[], None]) -> None:
        with self._closing:
            if self._is_closed:
                raise OamError("model_unavailable", "the model has been closed")
            self._inbox.put(job)

    def _decode(self, spans: list[Span]) -> list[dict[int, Logits]]:
        size = sum(len(span.tokens) for span in spans)
        return self._runner.decode(spans, for_prefill=self._costs.is_prefill(size))

    def _serve(self) -> None:
        scheduler = self._scheduler
        while True:
            try:
                if scheduler.is_idle or not self._inbox.empty():
                    if (job := self._inbox.get()) is None:
                        break
                    job()
                elif batch := scheduler.plan():
                    scheduler.advance(batch, self._decode([*batch.values()]))
            except Exception as error:
                scheduler.fail_all(error)
        scheduler.fail_all(OamError("cancelled", "the model was closed"))
