"""Scores a model on a file of cases as `oam eval` does, and then without each part of its profile.

Eight cases run at once, and a step that two runs share runs once, so no time here means anything.
"""

import asyncio
import json

import click
from halves import DEFAULT_MODEL
from msgspec.structs import replace

from oam.cli import flags
from oam.core.guard_names import GUARD_NAMES
from oam.core.json import dumps
from oam.core.thinking import budget_of
from oam.evaluation.cases import load_cases
from oam.evaluation.remembering import Remembering
from oam.evaluation.report import report_json
from oam.evaluation.targets import case_settings, model_target
from oam.evaluation.trial import run_case
from oam.models.local.loader import load
from oam.models.model import check_can_think
from oam.store.locate import obtain

AT_ONCE = 8


def guard_sets(own):
    yield "as it is", own
    for name in GUARD_NAMES:
        if name in own:
            yield f"without {name}", tuple(other for other in own if other != name)
        else:
            yield f"with {name}", (*own, name)
    yield "without guards", ()


async def score(label, cases, target, settings, details):
    lanes = asyncio.Semaphore(AT_ONCE)

    async def run(case):
        async with lanes:
            return await run_case(case, target, settings, "auto")

    report = report_json(await asyncio.gather(*map(run, cases)))
    totals = {key: report[key] for key in ("cases", "right", "unaskedActions") if key in report}
    kinds = {name: f"{row['right']}/{row['cases']}" for name, row in report["categories"].items()}
    click.echo(json.dumps({"run": label} | totals | kinds))
    if details:
        click.echo(dumps({"run": label} | report), details)


async def compare(model, cases, settings, without_biases, details):
    remembering = Remembering(model)
    for label, guards in guard_sets(model.profile.guards):
        await score(label, cases, model_target(remembering, guards), settings, details)
    if without_biases:
        model.use(replace(model.profile, biases={}))
        await score("without biases", cases, model_target(model), settings, details)


@click.command(help=__doc__)
@click.argument("file")
@click.option("--model", "name", default=DEFAULT_MODEL, show_default=True)
@click.option("--max-tokens", default=400, show_default=True)
@flags.thinking
@click.option("--without-biases", is_flag=True, help="One more run, which shares no step.")
@click.option("--details", type=click.File("w"), help="A file for every case's result.")
def main(file, name, max_tokens, think, think_budget, without_biases, details):
    model, budget = load(*obtain(name)), think_budget or budget_of(think)
    if budget:
        check_can_think(model)
    settings = case_settings(max_tokens, budget)
    asyncio.run(compare(model, load_cases(file), settings, without_biases, details))


if __name__ == "__main__":
    main()
