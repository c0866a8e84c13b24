"""`oam batch`: its flags."""

from typing import Any

import click

from oam.cli import flags
from oam.cli.exit_codes import HELP

_SESSION_FLAGS = (
    *("instructions", "file", "image", "verbose", "model", "context_size", "permissive"),
    *("tools", "tool_json", "mcp", "mcp_token", "mcp_timeout", "allow_tool", "hide_tool"),
    *("tool_choice", "max_tool_rounds", "max_tool_calls", "guards"),
    *("temperature", "top_p", "seed", "greedy", "max_tokens", "think", "think_budget"),
)
"""Those of `respond` that hold for a row. The rest are about a conversation."""


@click.command(epilog=HELP)
@click.argument("rows", type=flags.FILE)
@click.argument("prompt")
@flags.schema("A JSON Schema for each answer. Its fields become columns.")
@flags.file_option(
    "-o", "--output", help="A .csv, .tsv or .jsonl file. With it, a stopped batch can go on."
)
@click.option(
    "--format",
    type=click.Choice(["csv", "tsv", "jsonl"]),
    help="For standard output; by default that of the input.",
)
@click.option("--encoding", metavar="NAME", help="Of input that is not Unicode, such as cp1252.")
@click.option("--restart", is_flag=True, help="Forget earlier answers, and replace the output.")
@click.option("--retry-failed", is_flag=True, help="Run the rows that have failed again.")
@click.option(
    "--probabilities/--no-probabilities",
    default=True,
    help="Add a column of probabilities to each choice among options, or save the time.",
)
@click.option(
    "--parallel",
    type=flags.POSITIVE,
    metavar="N",
    help="Rows at once; by default as many as keep the model full.",
)
def batch(**given: Any) -> int:
    """Answer a prompt for each row of a table.

    ROWS is a CSV or JSONL file, - for standard input, or a folder of files. Each {column} in
    PROMPT is filled from the row; a folder has {file} and {text}. The output is the input with the
    answers as new columns. If a row fails, it carries its error, and the exit code is 1.
    """
    from oam.cli.batch.running import BatchFlags, run

    return run(BatchFlags(**given))


_session = click.command()(flags.session(lambda: None))
batch.params += [param for param in _session.params if param.name in _SESSION_FLAGS]
