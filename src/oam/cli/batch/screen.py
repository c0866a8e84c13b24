"""What `oam batch` shows on stderr, where many rows share the screen with a bar and a question."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from oam.batch.journal import Result
from oam.batch.progress import Bar
from oam.batch.rows import Row
from oam.cli.console.printers import Printer, preview
from oam.cli.console.terminal import note
from oam.core.events import GuardIntervened, ModelStep, Progress, ToolCallCompleted, ToolCallStarted

_TRACED = (ModelStep, GuardIntervened, ToolCallStarted, ToolCallCompleted)
_NAMED_FAILURES = 10
_REMEMBERED_NOTICES = 100


class Screen(Bar):
    """While a person is deciding on a call, all else waits until they have."""

    def __init__(self, *, verbose: bool) -> None:
        super().__init__()
        self.printer = _SessionPrinter(self, verbose=verbose)
        self.has_begun = False
        self._verbose = verbose
        self._failures = 0
        self._deciding: Row | None = None
        self._waiting: deque[Callable[[], None]] = deque()

    def begin(self, total: int, done: int) -> None:
        self.has_begun = True
        if done:
            note(f"{done} of {total} rows are done already.")
        super().begin(total, done)

    def step_progress(self, row: Row, event: Progress) -> None:
        def trace() -> None:
            note(f"{preview(row.place)}: ", end="")
            self.printer.progress(event)

        if self._verbose and isinstance(event, _TRACED):
            self.show(trace)

    def row_finished(self, row: Row, result: Result) -> None:
        super().row_finished(row, result)
        if result.error is not None:
            self._failures += 1
            if self._verbose or self._failures <= _NAMED_FAILURES:
                self.show(lambda: note(f"{preview(row.place)} failed: {result.error}"))
        elif self._verbose:
            self.show(lambda: note(f"{preview(row.place)}: {preview(result.answer)}"))

    @contextmanager
    def deciding(self, row: Row) -> Iterator[None]:
        with self.hidden():
            self._deciding = row
            try:
                yield
            finally:
                self._deciding = None
                while self._waiting:
                    self._waiting.popleft()()

    def introduce_question(self) -> None:
        if row := self._deciding:
            note(f"For {preview(row.place)}: {preview(', '.join(map(row.text, row.cells)))}")

    def show(self, print_: Callable[[], None]) -> None:
        if self._deciding:
            self._waiting.append(print_)
        else:
            with self.hidden():
                print_()


class _SessionPrinter(Printer):
    def __init__(self, screen: Screen, *, verbose: bool) -> None:
        super().__init__(verbose=verbose)
        self._screen = screen
        self._told: deque[str] = deque(maxlen=_REMEMBERED_NOTICES)

    def make_room(self) -> None:
        self._screen.introduce_question()

    def warn(self, warnings: Sequence[str]) -> None:
        for warning in warnings:
            self.say(warning, "Warning")

    def notice(self, text: str) -> None:
        """Once, though every row may give cause."""
        if text not in self._told:
            self._told.append(text)
            self._screen.show(lambda: self.say(text, "Note"))
