"""The manual's examples run, and its links and flags are real."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.downloads import SMOL

from oam.cli.main import oam as command

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXAMPLES = [
    code
    for page in PAGES
    for code in re.findall(r"```python\n(.*?)```", page.read_text(), re.DOTALL)
]


@pytest.mark.parametrize("code", EXAMPLES, ids=range(len(EXAMPLES)))
def test_a_python_example_runs(oam, smol_path, code):
    environment = oam.environment(env={"OAM_MODEL": SMOL})
    assert subprocess.run(
        [sys.executable, "-c", code], env=environment, stdout=subprocess.PIPE, check=True
    ).stdout.strip()


def test_the_demo_tools_run_on_a_real_model(oam, smol_path):
    flags = (
        "--model",
        SMOL,
        "--json",
        "--tools",
        ROOT / "examples/tools.json",
        "--max-tokens",
        "60",
    )
    run = oam("respond", *flags, "--tool-choice", "free_disk_space", "How much disk space is free?")
    assert re.fullmatch(r"\d+ GB free of \d+ GB", run.json["toolCalls"][0]["output"])


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
            path = page.parent / target if target else page
            headings = re.findall(r"^#+ (.*)", path.read_text(errors="replace"), re.MULTILINE)
            assert anchor in [
                "",
                *(re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings),
            ]


@pytest.mark.parametrize(
    ("name", "page"), [("respond", "cli.md"), ("serve", "server.md"), ("eval", "eval.md")]
)
def test_every_flag_is_documented(name, page):
    text = (ROOT / "docs" / page).read_text()
    flags = [p for p in command.commands[name].params if p.opts[0].startswith("-")]
    assert [
        p.name for p in flags if not any(f"`{flag}" in text for flag in p.opts + p.secondary_opts)
    ] == []
