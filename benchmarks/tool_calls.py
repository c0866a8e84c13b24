"""Seconds a case and cases right: the fast path against a plain decode loop, turn about.

Both run in this process on the same weights, through `Agent`, one case at a time.
"""

import os
import sys
import tempfile
import time
from collections import Counter

import click
from msgspec.structs import replace

from oam import Agent, OamError, Paused
from oam.engine.request import Techniques
from oam.evaluation.cases import load_cases
from oam.evaluation.scoring import fault
from oam.formats.families import SMOLLM2
from oam.formats.signatures import json_schemas
from oam.models.local_loader import load
from oam.store.locate import obtain

MAX_TOKENS = 400
# The same words and leanings as the fast path, around full JSON schemas.
PLAIN_FAMILY = replace(SMOLLM2, wording=replace(SMOLLM2.wording, list_tools=json_schemas))
PLAIN_LOOPS = {
    "plain loop": Techniques(jump_forward=False, drafts=False, prefix_cache=False),
    "plain loop with a prefix cache": Techniques(jump_forward=False, drafts=False),
}


def run(model, case):
    *system, question = (message["content"] for message in case.messages)
    start = time.perf_counter()
    try:
        agent = Agent("\n\n".join(system), tools=case.tools, model=model)
        outcome = agent.respond_sync(question, temperature=0, max_tokens=MAX_TOKENS)
    except OamError as error:
        click.echo(f"{case.id}: {error}", err=True)
        return Counter(seconds=time.perf_counter() - start)
    usage = outcome.usage
    return Counter(
        seconds=time.perf_counter() - start,
        right=int(not fault(case, outcome.calls if isinstance(outcome, Paused) else [], "")),
        read=usage.input_tokens - usage.cached_input_tokens,
        written=usage.output_tokens,
    )


@click.command(help=__doc__)
@click.argument("cases_file")
@click.option("--cases", "count", default=50, show_default=True)
@click.option("--skip", default=0, show_default=True)
@click.option("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct", show_default=True)
def main(cases_file, count, skip, model):
    cases = load_cases(cases_file)[skip : skip + count]
    name, path = obtain(model)
    with tempfile.TemporaryDirectory() as cache:
        os.environ["OAM_CACHE_DIR"] = cache
        systems = {"fast path": load(name, path)}
        for label, techniques in PLAIN_LOOPS.items():
            systems[label] = load(name, path, family=PLAIN_FAMILY, techniques=techniques)
        for system in systems.values():  # a cache starts with the fixed preamble
            Agent(tools=[{"name": "warm_up"}], model=system).respond_sync(
                "Go", tool_choice="warm_up"
            )
        totals = {label: Counter() for label in systems}
        with click.progressbar(cases, file=sys.stderr) as bar:
            for case in bar:
                for label, system in systems.items():
                    result = run(system, case)
                    totals[label].update(result | Counter({case.category: result["right"]}))

    categories = Counter(case.category for case in cases)
    for label, total in totals.items():
        seconds, read, written = (total[key] / len(cases) for key in ("seconds", "read", "written"))
        click.echo(f"{label}: {seconds:.2f} s a case, {total['right']} of {len(cases)} right")
        click.echo(f"  {read:.0f} tokens read and {written:.0f} written a case")
        click.echo("  " + ", ".join(f"{key} {total[key]}/{n}" for key, n in categories.items()))
    for label in PLAIN_LOOPS:
        ratio = totals[label]["seconds"] / totals["fast path"]["seconds"]
        click.echo(f"fast path over {label}: {ratio:.2f}x")


if __name__ == "__main__":
    main()
