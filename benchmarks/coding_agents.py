"""How often Codex and opencode finish a small task, and how much of each later prompt is cached.

They have the settings of examples/agents, and `oam serve` its default flags.
"""

import tempfile
import time
from pathlib import Path

import click
from support.coding_agents import PACKAGES, run_task


def report(label, run, seconds):
    outcome = "succeeded" if run.succeeded else "failed"
    shares = " ".join(f"{cached / tokens:.0%}" for tokens, cached in run.prompts[1:])
    sizes = " ".join(str(tokens) for tokens, _ in run.prompts)
    click.echo(f"{label}: {outcome} in {seconds:.0f} s; prompts {sizes}; cached {shares or '-'}")


@click.command(help=__doc__)
@click.option(
    "--agent", "agents", type=click.Choice([*PACKAGES]), multiple=True, default=[*PACKAGES]
)
@click.option("--model", help="One that is on disk; the default model otherwise.")
@click.option("--runs", default=5, show_default=True)
@click.option("--seconds", default=900, show_default=True, help="The time allowed for a run.")
@click.option("--keep", type=Path, help="A new folder for each run's files and logs.")
def main(agents, model, runs, seconds, keep):
    flags = ("--model", model) if model else ()
    with tempfile.TemporaryDirectory() as scratch:
        for agent in agents:
            successes = 0
            for number in range(1, runs + 1):
                folder, start = Path(keep or scratch, f"{agent}-{number}"), time.perf_counter()
                run = run_task(agent, folder.absolute(), *flags, seconds=seconds)
                report(folder.name, run, time.perf_counter() - start)
                successes += run.succeeded
            click.echo(f"{agent}: {successes} of {runs}")


if __name__ == "__main__":
    main()
