"""Whole-process time of `oam respond` with long instructions: without the disk cache, and with."""

import json
import os
import statistics
import subprocess
import tempfile
import time

import click
from halves import QUICK_MODEL
from served import OAM

RUNS = 3
INSTRUCTIONS = " ".join(f"Shelf {n} holds the jars of harvest {n + 40}." for n in range(42))
PARAMETERS = {"properties": {"shelf": {"type": "integer"}}, "required": ["shelf"]}
TOOL = {"name": "count_jars", "description": "Count a shelf's jars.", "parameters": PARAMETERS}


def respond(*arguments, **settings):
    """The seconds that it took, and what it printed."""
    start = time.perf_counter()
    run = subprocess.run(
        [OAM, "respond", "-g", "--no-stdin", *arguments],
        env=os.environ | settings,
        capture_output=True,
    )
    assert run.returncode in (0, 10), run.stderr
    return time.perf_counter() - start, run.stdout


def asking_again(shelf):
    return "-i", INSTRUCTIONS, "--max-tokens", "16", f"What is on shelf {shelf}?"


def resuming(shelf):
    forced = "--tool-json", json.dumps(TOOL), "--tool-choice", "required"
    paused = json.loads(respond("-i", INSTRUCTIONS, *forced, f"Count shelf {shelf}.")[1])
    outputs = (f"--tool-output={call['id']}=17 jars" for call in paused["calls"])
    return "--resume", paused["transcript"], "--max-tokens", "16", *outputs


@click.command(help=__doc__)
@click.option("--model", default=QUICK_MODEL, show_default=True)
def main(model):
    with tempfile.TemporaryDirectory() as home:
        os.environ |= {"OAM_MODEL": model, "OAM_CACHE_DIR": home, "OAM_STATE_DIR": home}
        respond(*asking_again(0))
        for label, prepare in (("run again", asking_again), ("exit-10 resume", resuming)):
            pairs = [
                (respond(*arguments, OAM_CACHE_LIMIT_MB="0")[0], respond(*arguments)[0])
                for arguments in map(prepare, range(1, RUNS + 1))
            ]
            cold, warm = map(statistics.median, zip(*pairs, strict=True))
            click.echo(f"{label}: {cold:.2f} s without the cache, {warm:.2f} s with it")


if __name__ == "__main__":
    main()
