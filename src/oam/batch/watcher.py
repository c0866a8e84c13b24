"""What a running batch reports."""

from contextlib import AbstractContextManager, nullcontext

from oam.batch.journal import Result
from oam.batch.rows import Row
from oam.core.events import Progress


class Watcher:
    """This one shows nothing."""

    def begin(self, total: int, done: int) -> None:
        """`done` rows have their results from an earlier run."""

    def step_progress(self, row: Row, event: Progress) -> None:
        """The row's turn has got on."""

    def deciding(self, row: Row) -> AbstractContextManager[None]:
        """Held while a call waits for approval, by one row at a time."""
        return nullcontext()

    def row_finished(self, row: Row, result: Result) -> None:
        """Its result is stored."""

    def end(self) -> None:
        """No more rows run. The output is written next."""
