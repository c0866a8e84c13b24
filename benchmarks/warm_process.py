"""What a repeated short `oam respond` costs beyond its tokens: with the warm process, and without.

The tokens' cost is that of the same turn on a model that is loaded in this process. CPU time is
the command's and the warm process's together.
"""

import os
import statistics
import subprocess
import tempfile
import time

import click
import psutil
from served import OAM
from support.downloads import SMOL

from oam import Agent, open_model

RUNS = 15
TOKENS = 8


def cpu_seconds(folder):
    """Of this process, its finished commands, and the warm process that listens in the folder."""
    total = sum(os.times()[:4])
    for process in psutil.process_iter(["cmdline", "cpu_times"]):
        if folder in " ".join(process.info["cmdline"] or ()):
            total += sum(process.info["cpu_times"][:2])
    return total


def timed(work, prompt, folder):
    scanned = time.process_time()
    cpu_start = cpu_seconds(folder)
    scanning, start = time.process_time() - scanned, time.perf_counter()
    work(prompt)
    return time.perf_counter() - start, cpu_seconds(folder) - cpu_start - scanning


def command(is_warm):
    def respond(prompt):
        flags = "-g", "--no-stdin", f"--max-tokens={TOKENS}"
        settings = os.environ | {"OAM_WARM": str(int(is_warm))}
        run = subprocess.run([OAM, "respond", *flags, prompt], env=settings, capture_output=True)
        assert run.returncode == 0 and b"warm process" not in run.stderr, run.stderr

    return respond


@click.command(help=__doc__)
@click.option("--model", default=SMOL, show_default=True)
def main(model):
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"OAM_MODEL": model, "OAM_CACHE_DIR": folder, "XDG_RUNTIME_DIR": folder}
        loaded = open_model()
        ways = {
            "the tokens": lambda prompt: Agent(model=loaded, temperature=0).respond_sync(
                prompt, max_tokens=TOKENS
            ),
            "warm": command(is_warm=True),
            "not warm": command(is_warm=False),
        }
        prompts = [f"Name {count} rivers." for count in range(2, RUNS + 3)]
        rounds = [[timed(work, prompt, folder) for work in ways.values()] for prompt in prompts]
        subprocess.run([OAM, "models", "stop"], check=True)
    medians = [
        [statistics.median(times) for times in zip(*runs, strict=True)]
        for runs in zip(*rounds[1:], strict=True)
    ]
    (own_wall, own_cpu), *_ = medians
    for label, (wall, cpu) in zip(ways, medians, strict=True):
        more = f"{wall - own_wall:+.2f} s, of CPU {cpu - own_cpu:+.2f} s"
        click.echo(f"{label}: {wall:.2f} s, of CPU {cpu:.2f} s ({more})")


if __name__ == "__main__":
    main()
