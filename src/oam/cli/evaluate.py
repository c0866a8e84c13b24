"""`oam eval`."""

import sys

import click

from oam.cli import flags
from oam.cli.terminal import is_terminal, write
from oam.core.errors import OamError


@click.command("eval")
@click.argument("file")
@click.option(
    "--server", metavar="URL[#MODEL]", help="Send the cases to an OpenAI-compatible server."
)
@click.option(
    "--tool-choice",
    type=click.Choice(["auto", "none", "required", "explicit"]),
    default="auto",
    show_default=True,
    help="For each case's first step.",
)
@click.option("--skip", type=flags.COUNT, default=0, metavar="N", help="Leave out the first cases.")
@click.option("--limit", type=flags.POSITIVE, metavar="N", help="Run only this many.")
@click.option(
    "--max-tokens",
    type=flags.POSITIVE,
    default=400,
    show_default=True,
    metavar="N",
    help="For each step.",
)
@flags.as_json
@flags.model
@flags.context_size
def evaluate(
    file: str,
    server: str | None,
    tool_choice: str,
    skip: int,
    limit: int | None,
    max_tokens: int,
    as_json: bool,
    model: str | None,
    context_size: int | None,
) -> None:
    """Score the model on the cases in FILE, one JSON object a line, and time it."""
    import asyncio

    from oam.core.json import dumps
    from oam.evaluation.cases import load_cases
    from oam.evaluation.report import report_json, report_text
    from oam.evaluation.targets import model_target, server_target
    from oam.evaluation.trial import run_case
    from oam.models.choice import open_model

    if server is not None and (model or context_size or tool_choice == "explicit"):
        raise OamError(
            "usage", "--server cannot go with --model, --context-size or the choice 'explicit'"
        )
    cases = load_cases(file)[skip:][:limit]
    if not cases:
        raise OamError("usage", f"--skip {skip} leaves no case")
    target = (
        model_target(open_model(model, context_size=context_size))
        if server is None
        else server_target(server)
    )
    settings = {"temperature": 0, "max_tokens": max_tokens}
    bar = click.progressbar(
        cases, show_pos=True, file=sys.stderr, hidden=not is_terminal(sys.stderr)
    )
    results = []
    try:
        with asyncio.Runner() as runner, bar:
            for case in bar:
                results.append(runner.run(run_case(case, target, settings, tool_choice)))
    finally:  # an interruption or a dead server does not cost the cases that have run
        if results:
            write(dumps(report_json(results)) if as_json else report_text(results))
