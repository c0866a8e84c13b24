"""A batch as one call."""

import os
from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import Unpack

from msgspec import Struct

from oam.agent.agent import Agent, ModelLike, ToolLike, as_model, as_tool
from oam.agent.options import OptionChanges
from oam.batch.job import Order, check_tools, prepared
from oam.batch.progress import Bar
from oam.batch.sources import Input
from oam.batch.watcher import Watcher
from oam.core.errors import OamError
from oam.core.json import JSONObject, loads
from oam.schema.python_types import as_schema
from oam.tools.approval import Approve


class BatchResult(Struct, frozen=True, kw_only=True):
    answered: int
    failed: int
    rows: list[JSONObject]
    """Each row with its new columns; empty if they went to a file."""


def run_batch(
    rows: Input,
    prompt: str,
    *,
    schema: object = None,
    output: str | os.PathLike[str] | None = None,
    instructions: str | None = None,
    tools: Iterable[ToolLike] = (),
    model: ModelLike = None,
    approve: Approve | None = None,
    encoding: str | None = None,
    parallel: int | None = None,
    probabilities: bool = True,
    restart: bool = False,
    retry_failed: bool = False,
    progress_bar: bool = True,
    **options: Unpack[OptionChanges],
) -> BatchResult:
    """Answer `prompt` for each row, with the row's cells in place of each `{column}`. Blocks.

    `rows` is a CSV or JSONL file, a folder, or dicts. With `output`, the same call goes on where
    an earlier one stopped. A row that fails carries its error, and raises nothing. The other
    arguments are those of `Agent`, and the flags of `oam batch`.
    """
    if parallel is not None and parallel < 1:
        raise OamError("usage", f"parallel must be positive, not {parallel}")
    checked_tools = [*map(as_tool, tools)]
    check_tools(checked_tools)
    order = Order(
        rows=rows,
        prompt=prompt,
        schema=None if schema is None else as_schema(schema),
        output=None if output is None else Path(output),
        format="jsonl",
        encoding=encoding,
        parallel=parallel,
        probabilities=probabilities,
        restart=restart,
        retry_failed=retry_failed,
    )
    answered: list[JSONObject] = []
    with prepared(order) as job, ExitStack() as stack:
        opened = as_model(model)
        if opened is not model:
            stack.callback(opened.close)
        pattern = Agent(instructions, tools=checked_tools, model=opened, approve=approve, **options)
        watcher = Bar() if progress_bar else Watcher()
        job.run(pattern, watcher, lambda line: answered.append(loads(line)))
        tally = job.tally()
    return BatchResult(answered=tally.answered, failed=tally.failed, rows=answered)
