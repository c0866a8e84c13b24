"""A batch, from checked input to written output."""

import asyncio
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from oam.agent.agent import Agent
from oam.agent.blocking import wait_for
from oam.attachments.attachment import Content, images_of
from oam.attachments.framing import framed
from oam.batch import output
from oam.batch.answering import Answerer
from oam.batch.choices import Fields
from oam.batch.columns import NewColumns
from oam.batch.formats import Format, json_lines, table_lines
from oam.batch.journal import Journal, Result, database_errors, progress_files
from oam.batch.pace import Paced
from oam.batch.prompts import Prompts
from oam.batch.rows import Row, Source
from oam.batch.sources import Input, open_source
from oam.batch.spool import Key, Spool
from oam.batch.template import Template
from oam.batch.watcher import Watcher
from oam.core.errors import OamError
from oam.core.json import JSON, well_formed
from oam.core.notices import tell
from oam.schema.schema import Schema
from oam.tools.tool import Tool
from oam.wire.conversation import saving_to

_UNANSWERED = Result(error="the batch was stopped before this row was answered")


class Order(Struct, frozen=True, kw_only=True):
    """What a batch is to do, but for the model and its tools."""

    rows: Input
    prompt: str
    schema: Schema[Any] | None
    output: Path | None
    format: Format | None
    """For output that goes to no file; None follows the input."""
    encoding: str | None
    parallel: int | None
    probabilities: bool
    restart: bool
    retry_failed: bool


class Tally(Struct):
    answered: int = 0
    failed: int = 0
    unanswered: int = 0

    @property
    def total(self) -> int:
        return self.answered + self.failed + self.unanswered


@contextmanager
def prepared(order: Order) -> Iterator[Job]:
    """Reads and checks the whole input. That comes before the model, which may take a download."""
    template = Template(well_formed(order.prompt))
    own_files, progress = [], None
    if order.output:
        input_path = Path(order.rows) if isinstance(order.rows, str | os.PathLike) else None
        output.check_destination(order.output, input_path)
        output.format_of(order.output)
        own_files = [order.output, *progress_files(order.output)]
        progress = own_files[1]
    with ExitStack() as stack:
        with database_errors(None):
            spool = stack.enter_context(closing(Spool()))
            with open_source(order.rows, template, order.encoding, own_files) as source:
                count = spool.fill(source.rows)
            if count < 1 and source.kind != "table":
                raise OamError("invalid_input", f"{source.name} has no rows")
            prompts = Prompts(template, source)
            spool.assign_keys(prompts.digest)
        with database_errors(progress):
            with saving_to(progress or Path()):
                journal = Journal(progress)
            with closing(journal):
                yield Job(order, source, prompts, spool, journal)


def check_tools(tools: Sequence[Tool]) -> None:
    if external := [tool.name for tool in tools if not tool.run]:
        problem = "a batch cannot pause for external tools; give these a command, or hide them"
        raise OamError("usage", f"{problem}: {', '.join(external)}")


class Job:
    def __init__(
        self, order: Order, source: Source, prompts: Prompts, spool: Spool, journal: Journal
    ) -> None:
        self._order = order
        self._source = source
        self._prompts = prompts
        self._spool = spool
        self._journal = journal
        self._fields = Fields(order.schema)
        self._task = {
            "prompt": well_formed(order.prompt),
            "schema": order.schema.document if order.schema else None,
        }
        self._check_unchanged(self._task)
        if order.output and not order.restart:
            output.check_unedited(order.output, journal)

    def run(
        self,
        pattern: Agent,
        watcher: Watcher,
        put: Callable[[str], object],
        shared: Sequence[Content] = (),
    ) -> None:
        """Blocks. Each row gets an agent like `pattern`. Without a file, `put` gets the lines.

        A batch that is stopped still gives the answers that it has.
        """
        order, tools = self._order, pattern.conversation.tools
        check_tools(tools)
        is_scored = self._is_scored(pattern)
        settings = self._task | _settings(pattern, shared, is_scored=is_scored)
        self._check_unchanged(settings)
        self._journal.begin(settings, restart=order.restart)
        if order.output and order.restart:
            output.give_up(order.output, self._journal)

        model = Paced(pattern.model, order.parallel)
        answerer = Answerer(
            pattern, model, self._prompts, shared, order.schema, watcher, is_scored=is_scored
        )
        before = self.tally()
        watcher.begin(before.total, before.answered + (0 if order.retry_failed else before.failed))
        try:
            wait_for(self._answer_rows(answerer, model, watcher))
        finally:
            watcher.end()
            now = self.tally()
            if now.unanswered < now.total or not now.total:
                self._write(put, is_scored=is_scored, has_tools=bool(tools))

    def tally(self) -> Tally:
        tally = Tally()
        for result in self._results():
            if result is _UNANSWERED:
                tally.unanswered += 1
            elif result.error is None:
                tally.answered += 1
            else:
                tally.failed += 1
        return tally

    def _is_scored(self, pattern: Agent) -> bool:
        if not (self._order.probabilities and self._fields.choices):
            return False
        info = pattern.model.info
        if not info.controls_decoding:
            tell(f"{info.name} gives oam no token scores, so there is no probability column")
        return info.controls_decoding

    def _check_unchanged(self, settings: Mapping[str, JSON]) -> None:
        if not self._order.restart and (changed := self._journal.changed(settings)):
            raise OamError(
                "usage",
                f"{self._order.output} was begun with another choice of {' and '.join(changed)}."
                " Go back to that, name another output, or use --restart to answer every row anew",
            )

    async def _answer_rows(self, answerer: Answerer, model: Paced, watcher: Watcher) -> None:
        async def answer(row: Row, key: Key) -> None:
            result = await answerer.answer(row)
            self._journal.put(key, result)
            watcher.row_finished(row, result)

        running: set[asyncio.Task[None]] = set()

        async def wait_for_one() -> None:
            done, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                running.remove(task)
                task.result()

        try:
            for row, key in self._spool:
                if key and self._is_due(key):
                    while len(running) >= model.rows_at_once:
                        await wait_for_one()
                    running.add(asyncio.create_task(answer(row, key)))
            while running:
                await wait_for_one()
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    def _is_due(self, key: Key) -> bool:
        result = self._journal.get(key)
        return result is None or (self._order.retry_failed and result.error is not None)

    def _result(self, key: Key) -> Result:
        return self._journal.get(key) or _UNANSWERED

    def _results(self) -> Iterator[Result]:
        return (self._result(key) for _, key in self._spool if key)

    def _write(self, put: Callable[[str], object], *, is_scored: bool, has_tools: bool) -> None:
        source, path = self._source, self._order.output
        columns = NewColumns(
            source.columns, self._fields, self._results(), is_scored=is_scored, has_tools=has_tools
        )
        rows = ((row, columns.cells(self._result(key)) if key else {}) for row, key in self._spool)
        format_ = output.format_of(path) if path else self._order.format
        if format_ == "jsonl" or (format_ is None and source.kind == "records"):
            lines = json_lines(rows)
        else:
            delimiter = "\t" if format_ == "tsv" else source.style.delimiter
            if format_ == "csv" and delimiter == "\t":
                delimiter = ","
            lines = table_lines(rows, source, columns.names, delimiter)
            if path and source.style.has_byte_order_mark:
                lines = chain(["\ufeff"], lines)
        if path:
            output.write_output(path, lines, self._journal)
        else:
            for line in lines:
                put(line)


def _settings(pattern: Agent, shared: Sequence[Content], *, is_scored: bool) -> dict[str, JSON]:
    """What the answers depend on. A row that meets the token limit fails, so that may be raised."""
    return {
        "instructions": pattern.conversation.instructions.text,
        "tools": [tool.definition for tool in pattern.conversation.tools],
        "attachments": [framed(shared), *(image.url for image in images_of(shared))],
        "model": well_formed(pattern.model.info.name),
        "options": [replace(pattern.options, max_tokens=None), is_scored],
    }
