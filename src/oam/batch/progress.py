"""The progress bar."""

from collections.abc import Iterator
from contextlib import contextmanager

from oam.batch.journal import Result
from oam.batch.rows import Row
from oam.batch.watcher import Watcher
from oam.store.progress import ProgressBar

_LAYOUT = "{percentage:3.0f}%|{bar}| {n}/{total} rows, {remaining} left"


class Bar(Watcher):
    """On a terminal only. It keeps off the screen while a person may be asked about a call."""

    def __init__(self) -> None:
        self._bar: ProgressBar | None = None
        self._is_hidden = False
        self._undrawn = 0

    def begin(self, total: int, done: int) -> None:
        # Rows end in bursts, so the time left goes by the mean of the whole run.
        self._bar = ProgressBar(
            total=total, initial=done, bar_format=_LAYOUT, smoothing=0, miniters=1
        )

    @contextmanager
    def deciding(self, row: Row) -> Iterator[None]:
        with self.hidden():
            yield

    def row_finished(self, row: Row, result: Result) -> None:
        self._undrawn += 1
        self._draw()

    @contextmanager
    def hidden(self) -> Iterator[None]:
        if self._bar is not None:
            self._bar.clear()
        self._is_hidden = True
        try:
            yield
        finally:
            self._is_hidden = False
            self._draw()
            if self._bar is not None:
                self._bar.refresh()

    def end(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def _draw(self) -> None:
        if self._bar is not None and not self._is_hidden:
            self._bar.update(self._undrawn)
            self._undrawn = 0
