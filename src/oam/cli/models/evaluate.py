"""`oam eval`."""

import sys
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import click

from oam.cli import flags
from oam.cli.console.terminal import is_terminal, write
from oam.core.errors import OamError
from oam.core.guard_names import GuardName
from oam.core.thinking import budget_of

if TYPE_CHECKING:
    from oam.core.json import JSONObject
    from oam.evaluation.cases import Case
    from oam.evaluation.targets import Target
    from oam.models.model import Model


@click.command("eval")
@click.argument("file", required=False)
@click.option(
    "--tune",
    is_flag=True,
    help="Fit a profile for the model to FILE or the shipped cases; keep it if it is better.",
)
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
    help="For each step, on top of its thought.",
)
@flags.thinking
@flags.guards
@flags.as_json
@flags.model
@flags.context_size
def evaluate(
    file: str | None,
    tune: bool,
    server: str | None,
    tool_choice: str,
    skip: int,
    limit: int | None,
    max_tokens: int,
    think: bool,
    think_budget: int | None,
    guards: tuple[GuardName, ...] | None,
    as_json: bool,
    model: str | None,
    context_size: int | None,
) -> None:
    """Score the model on the cases in FILE, one JSON object a line, and time it."""
    from oam.evaluation.cases import SHIPPED_CASES, load_cases
    from oam.evaluation.targets import case_settings, model_target, server_target
    from oam.models.choice import open_model
    from oam.models.model import check_can_think

    budget = think_budget or budget_of(think) or 0
    is_steered = guards is not None or tool_choice == "explicit"
    if server is not None and (model or context_size or tune or is_steered):
        raise OamError(
            "usage",
            "--server cannot go with --model, --context-size, --guards, --tune or the choice"
            " 'explicit'",
        )
    if tune and (guards is not None or as_json or budget or tool_choice != "auto"):
        raise OamError("usage", "--tune cannot go with --guards, --json, --think or --tool-choice")
    if file is None and not tune:
        raise OamError("usage", "name a FILE of cases, or give --tune")
    cases = load_cases(str(SHIPPED_CASES) if file is None else file)[skip:][:limit]
    if not cases:
        raise OamError("usage", f"--skip {skip} leaves no case")
    settings = case_settings(max_tokens, budget)
    if server is not None:
        _score(cases, server_target(server), settings, tool_choice, as_json=as_json)
    elif tune:
        _tune(cases, open_model(model, context_size=context_size), settings)
    else:
        opened = open_model(model, context_size=context_size)
        if budget:
            check_can_think(opened)
        _score(cases, model_target(opened, guards), settings, tool_choice, as_json=as_json)


def _score(
    cases: list[Case], target: Target, settings: JSONObject, choice: str, *, as_json: bool
) -> None:
    import asyncio

    from oam.core.json import dumps
    from oam.evaluation.report import report_json, report_text
    from oam.evaluation.trial import run_case

    results = []
    try:
        with asyncio.Runner() as runner:
            for case in _with_progress_bar(cases, ""):
                results.append(runner.run(run_case(case, target, settings, choice)))
    finally:  # an interruption or a dead server does not cost the cases that have run
        if results:
            write(dumps(report_json(results)) if as_json else report_text(results))


def _tune(cases: list[Case], model: Model, settings: JSONObject) -> None:
    import asyncio

    from oam.evaluation.tuning import Tuner
    from oam.models.leases import Lease
    from oam.models.local.profile import profile_path, save_profile

    if not isinstance(model, Lease):
        raise OamError(
            "usage",
            f"only a local model has a profile; for {model.info.name}, compare runs with --guards",
        )
    tuner = Tuner(model.local, cases, settings, _with_progress_bar, write)
    profile = asyncio.run(tuner.best_profile())
    if profile is None:
        write("Nothing did better than the model does as it is, so nothing was saved.")
        return
    path = profile_path(model.info.weights_digest)
    save_profile(profile, path)
    write(f"Saved {path}: tools as {profile.listing}, guards {', '.join(profile.guards)}.")


def _with_progress_bar[T](items: Sequence[T], label: str) -> Iterator[T]:
    is_hidden = not is_terminal(sys.stderr)
    with click.progressbar(
        items, label=label, show_pos=True, file=sys.stderr, hidden=is_hidden
    ) as bar:
        yield from bar
