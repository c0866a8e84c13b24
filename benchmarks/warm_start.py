"""Whole-process time of `oam respond` with long instructions: without the disk cache, and with."""

import os
import statistics
import subprocess
import tempfile
import time

import click
from served import OAM

RUNS = 3
INSTRUCTIONS = " ".join(f"Shelf {n} holds the jars of harvest {n + 40}." for n in range(42))


@click.command(help=__doc__)
@click.option("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct", show_default=True)
def main(model):
    command = [OAM, "respond", "--model", model, "-g", "--max-tokens", "16", "-i", INSTRUCTIONS]
    with tempfile.TemporaryDirectory() as cache:

        def seconds(shelf, **settings):
            environment = os.environ | {"OAM_CACHE_DIR": cache} | settings
            start = time.perf_counter()
            question = f"What is on shelf {shelf}?"
            subprocess.run(
                [*command, question], env=environment, input=b"", capture_output=True, check=True
            )
            return time.perf_counter() - start

        seconds(0)
        pairs = [(seconds(n, OAM_CACHE_LIMIT_MB="0"), seconds(n)) for n in range(1, RUNS + 1)]
    cold, warm = map(statistics.median, zip(*pairs, strict=True))
    click.echo(f"without the cache: {cold:.2f} s; with it: {warm:.2f} s, {cold / warm:.1f}x")


if __name__ == "__main__":
    main()
