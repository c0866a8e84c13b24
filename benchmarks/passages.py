"""How often the passage that holds the answer is picked, from a folder of about 300 pages.

The folder is part of Django 5.2's manual, from its source archive. Paragraphs were drawn from it
at random, and passages.jsonl asks for each twice, in model-written words: `plain`, as someone who
knows the subject's terms would, and as a `paraphrase` that shares no telling word with it. The
search was tuned on the `tuning` questions alone.
"""

import asyncio
import json
import resource
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from collections import Counter
from pathlib import Path

import click
from support import downloads
from support.command import Oam

from oam import Agent, ScriptedModel
from oam.attachments.collection import contents_of, read_attachments
from oam.cli.talking.large_files import LargeFiles
from oam.core.notices import redirected
from oam.core.words import words

RELEASE = "5.2"
SECTIONS = ("faq/**", "howto/**", "internals/**", "intro/**", "misc/**", "topics")
WORDS_A_PAGE = 500
COMMON_SHARE = 0.04
"""A word that stands in more of the paragraphs than this is not a telling one."""


def manual():
    folder = downloads.FOLDER / f"django-{RELEASE}-manual"
    if not folder.exists():
        downloads.FOLDER.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=downloads.FOLDER) as scratch:
            download = ["pip", "download", "--quiet", "--no-deps", "--no-binary=django"]
            wanted = [f"--dest={scratch}", f"django=={RELEASE}"]
            subprocess.run([sys.executable, "-m", *download, *wanted], check=True)
            with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
                pages = [member for member in archive if "/docs/" in member.name]
                archive.extractall(scratch, pages, filter="data")
            docs = next(Path(scratch).glob("*/docs"))
            for page in (page for name in SECTIONS for page in docs.glob(f"{name}/*.txt")):
                target = Path(scratch, "manual", page.relative_to(docs))
                target.parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(page, target)
            Path(scratch, "manual").rename(folder)
    return folder


def answer(folder, case):
    lines = (folder / case["file"]).read_text().split("\n")[case["line"] - 1 :]
    return "\n".join(lines).partition("\n\n")[0].strip()


def stems(text):
    return {word[:5] for word in words(text)}


def check_paraphrases(folder, cases, contents):
    paragraphs = [p for content in contents for p in content.text.split("\n\n") if len(p) > 200]
    counts = Counter(stem for paragraph in paragraphs for stem in stems(paragraph))
    for case in cases:
        shared = stems(case["paraphrase"]) & stems(answer(folder, case))
        if telling := [stem for stem in shared if counts[stem] < COMMON_SHARE * len(paragraphs)]:
            sys.exit(f"{case['paraphrase']!r} shares {telling} with its answer")


def is_picked(files, window, question, paragraph):
    agent = Agent(model=ScriptedModel([], context_size=window))
    return any(paragraph in shown.text for shown in files.pick(files.room(agent, question, ())))


def time_the_command(folder, question):
    """From start to finish, with nothing in memory, on a model that takes no time."""
    with tempfile.TemporaryDirectory() as scratch:
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
        run = Oam(Path(scratch))("respond", "-f", folder, question, script=[{"text": "Done."}])
        wall, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    assert "passage(s)" in run.stderr, run.stderr
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"One question, as a command: {wall:.0f} s, of CPU {cpu:.0f} s")


@click.command(help=__doc__)
@click.option("--split", type=click.Choice(["report", "tuning"]), default="report")
@click.option("--folder", type=Path, help="Your own folder, with --questions.")
@click.option("--questions", type=Path, default=Path(__file__).with_suffix(".jsonl"))
@click.option("--window", default=8192, show_default=True)
def main(split, folder, questions, window):
    folder = (folder or manual()).absolute()
    cases = [c for c in map(json.loads, questions.read_text().splitlines()) if c["split"] == split]
    contents = contents_of(read_attachments([str(folder)])[0], sees_images=False, window=None)
    check_paraphrases(folder, cases, contents)
    pages = sum(len(content.text.split()) for content in contents) / WORDS_A_PAGE
    print(f"{len(contents)} files, {pages:.0f} pages of {WORDS_A_PAGE} words", flush=True)

    files = LargeFiles(contents, {}, asyncio.Runner())
    for kind in ("plain", "paraphrase"):
        start, cpu_start = time.perf_counter(), time.process_time()
        with redirected(lambda notice: None):
            hits = sum(is_picked(files, window, c[kind], answer(folder, c)) for c in cases)
        wall, cpu = time.perf_counter() - start, time.process_time() - cpu_start
        print(f"{kind}: {hits} of {len(cases)}, in {wall:.0f} s, of CPU {cpu:.0f} s", flush=True)
    time_the_command(folder, cases[0]["paraphrase"])


if __name__ == "__main__":
    main()
