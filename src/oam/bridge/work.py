"""Work that outlasts the reading of its request, and the queues that it waits in."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable

from msgspec import Struct

from oam.core.json import JSONObject


class Lane:
    """A session's or an NPC's work, one piece at a time, in the order of arrival."""

    def __init__(self) -> None:
        self.lock = asyncio.Lock()
        self.tasks: set[asyncio.Task[None]] = set()
        """Those that have not been answered."""

    def cancel(self) -> list[asyncio.Task[None]]:
        tasks = [task for task in self.tasks if not task.cancelling()]
        for task in tasks:
            task.cancel()
        return tasks

    @property
    def status(self) -> JSONObject:
        return {"busy": bool(self.tasks), "pendingOperations": len(self.tasks)}


class Work(Struct, frozen=True):
    """`run` must not wait between changing something and returning: it may be cancelled there."""

    run: Callable[[], Awaitable[JSONObject]]
    lane: Lane | None = None


Outcome = JSONObject | Work
Method = Callable[[JSONObject], Outcome]


def after(tasks: Iterable[asyncio.Task[None]], result: JSONObject) -> Outcome:
    """The result, once these tasks have sent their own responses."""
    if not (waited := set(tasks)):
        return result

    async def run() -> JSONObject:
        await asyncio.wait(waited)
        return result

    return Work(run)
