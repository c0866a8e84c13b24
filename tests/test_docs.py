"""The manual's examples run, and its links and flags are real."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.downloads import SMOL

from oam.cli.main import oam as command

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md"))]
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


def runnable(code):
    """The commands, less those that install, start or need a server, or need a variable."""
    lines = code.replace("\\\n", " ").splitlines()
    ours = (line for line in lines if re.search(r"(?<!/)\b(oam|apfel) ", line))
    return "\n".join(line for line in ours if not re.search(r"serve|http|\$|install", line))


BLOCKS = [code for p in PAGES for code in re.findall(r"```sh\n(.*?)```", p.read_text(), re.DOTALL)]
COMMANDS = [*filter(None, map(runnable, BLOCKS))]


@pytest.mark.parametrize("code", COMMANDS, ids=range(len(COMMANDS)))
def test_a_shell_example_runs(oam, code):
    for name in ("README.md", "examples", "benchmarks"):
        (oam.folder / name).symlink_to(ROOT / name)
    variables = oam.environment({"fallback": {"json": {"name": "Ada", "phone": "555-0142"}}})
    variables["PATH"] = f"{Path(oam.program).parent}:{variables['PATH']}"
    assert subprocess.check_output(["sh", "-ec", code], env=variables, cwd=oam.folder, input=b"")


def test_the_reference_is_up_to_date(oam):
    assert (ROOT / "docs/reference.md").read_text() == oam("agent-readme").stdout


def test_the_smoke_test_passes(oam):
    variables = oam.environment(env={"OAM": oam.program, "OAM_SKIP_LIVE": "1"})
    subprocess.run([ROOT / "scripts/smoke-test.sh"], env=variables, check=True)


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
