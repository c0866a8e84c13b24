"""`oam batch`: from flags to an exit code."""

import os
from pathlib import Path

from oam.agent.options import changed
from oam.batch.formats import Format
from oam.batch.job import Order, Tally, check_tools, prepared
from oam.cli.batch.screen import Screen
from oam.cli.console.terminal import note, write
from oam.cli.exit_codes import EXIT_CODES
from oam.cli.given_schema import is_inline, read_schema
from oam.cli.talking.session import Session
from oam.cli.talking.session_flags import SessionFlags
from oam.core.errors import OamError
from oam.core.files import STDIN
from oam.core.notices import redirected

_PREFIX_CACHE_MB = "256"
"""No row comes back, yet each would be kept until the rows filled an eighth of the memory."""


class BatchFlags(SessionFlags, frozen=True, kw_only=True):
    rows: str
    prompt: str
    schema: str | None
    output: str | None
    format: Format | None
    encoding: str | None
    restart: bool
    retry_failed: bool
    probabilities: bool
    parallel: int | None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.format and self.output_path:
            raise OamError("usage", "--format is for standard output; a file's name gives its own")
        if (self.restart or self.retry_failed) and not self.output_path:
            raise OamError("usage", "--restart and --retry-failed need --output")

    @property
    def output_path(self) -> Path | None:
        return None if self.output in (None, STDIN) else Path(str(self.output))

    def input_files(self) -> list[tuple[str, str]]:
        schema = (
            [] if self.schema is None or is_inline(self.schema) else [("--schema", self.schema)]
        )
        return [("ROWS", self.rows), *schema, *super().input_files()]

    def order(self) -> Order:
        return Order(
            rows=self.rows,
            prompt=self.prompt,
            schema=None if self.schema is None else read_schema(self.schema),
            output=self.output_path,
            format=self.format,
            encoding=self.encoding,
            parallel=self.parallel,
            probabilities=self.probabilities,
            restart=self.restart,
            retry_failed=self.retry_failed,
        )


def run(flags: BatchFlags) -> int:
    screen = Screen(verbose=flags.verbose)
    session, order = Session(flags, screen.printer), flags.order()
    screen.printer.warn(order.schema.warnings if order.schema else ())
    with redirected(screen.printer.notice), prepared(order) as job, session.connected():
        check_tools(session.conversation.tools)
        os.environ.setdefault("OAM_MEMORY_CACHE_MB", _PREFIX_CACHE_MB)
        pattern = session.open()
        pattern.options = changed(pattern.options, flags.options())
        shared = session.contents(session.attachments, pattern.model)
        try:
            job.run(pattern, screen, lambda line: write(line, end=""), shared)
        finally:
            tally = job.tally()
            if screen.has_begun:
                note(_summary(tally, flags))
    return EXIT_CODES["generation_failed"] if tally.failed else 0


def _summary(tally: Tally, flags: BatchFlags) -> str:
    summary = f"{tally.answered} of {tally.total} rows answered"
    summary += f", {tally.failed} failed." if tally.failed else "."
    if flags.output_path and tally.unanswered:
        again = "Without --restart, the" if flags.restart else "The"
        return f"{summary} {again} same command goes on from here."
    if flags.output_path and tally.failed:
        return f"{summary} --retry-failed runs those again."
    return summary
