"""Codex and opencode on a small task, against an `oam serve` of their own.

Both run inside bubblewrap, with no network but loopback, and nothing to write to but one folder.
"""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from support.downloads import FOLDER

PACKAGES = {"codex": "@openai/codex@0.177.4", "opencode": "opencode-ai@1.19.6"}
TASK = (
    "Create greet.py, which prints hello. Then edit it so that it prints goodbye instead."
    " Then run: python3 greet.py > out.txt"
)
_EXAMPLES = Path(__file__).parents[2] / "examples/agents"
_SETTINGS = {
    "codex": ("codex.toml", ".codex/config.toml"),
    "opencode": ("opencode.json", ".config/opencode/opencode.json"),
}
_ARGUMENTS = {
    # Its own sandbox cannot start inside ours.
    "codex": "exec --strict-config --skip-git-repo-check --sandbox danger-full-access",
    "opencode": "run --pure",
}
_OFF = ("AUTOUPDATE", "MODELS_FETCH", "LSP_DOWNLOAD", "DEFAULT_PLUGINS")
_COUNTS = re.compile(r"POST /v1/\S+ 200, \d+ ms, (\d+) in \((\d+) cached\)")


class Run(NamedTuple):
    succeeded: bool
    """The file prints what was last asked for, and has been run like that."""
    prompts: list[tuple[int, int]]
    """The tokens of each, and how many of them were cached."""
    requests: list[dict]
    output: str


def installed(agent):
    folder = FOLDER / "npm" / PACKAGES[agent].replace("/", "-")
    if not (program := folder / "node_modules/.bin" / agent).exists():
        quiet = ["--silent", "--no-audit", "--no-fund", "--no-package-lock"]
        subprocess.run(["npm", "install", "--prefix", folder, *quiet, PACKAGES[agent]], check=True)
    return program


def run_task(agent, folder, *flags, script=None, seconds=120):
    """`flags` are those of `oam serve`. The agent works in `folder`/project."""
    if not shutil.which("bwrap"):
        sys.exit("The agents run inside bubblewrap: install that first.")
    from oam.core.settings import models_folder

    home, project = folder / "home", folder / "project"
    example, settings = _SETTINGS[agent]
    for made in ((home / settings).parent, project, folder / "tmp"):
        made.mkdir(parents=True)
    shutil.copy(_EXAMPLES / example, home / settings)
    shutil.copy(_EXAMPLES / "instructions.md", (home / settings).parent)
    kept = ("PATH", "PYTHONPATH", "OAM_THREADS")
    variables = {name: os.environ[name] for name in kept if name in os.environ}
    variables |= {f"OPENCODE_DISABLE_{name}": "1" for name in _OFF}
    variables |= {"HOME": home, "TMPDIR": folder / "tmp", "OAM_MODELS_DIR": models_folder()}
    variables["PYTHONPATH"] = f"{Path(__file__).parents[1]}:{variables.get('PYTHONPATH', '')}"
    if script is not None:
        variables["OAM_SCRIPT"] = folder / "script.json"
        variables["OAM_SCRIPT"].write_text(json.dumps(script))
    walls = "--unshare-net --unshare-pid --die-with-parent --ro-bind / / --dev /dev --proc /proc"
    sandbox = ["bwrap", *walls.split(), "--tmpfs", "/run", "--bind", folder, folder]
    inside = [sys.executable, "-m", __name__, installed(agent), str(seconds), *flags]
    subprocess.run([*sandbox, "--chdir", project, *inside], env=variables, check=True)

    source, printed = (_text(project / name) for name in ("greet.py", "out.txt"))
    counts = _COUNTS.findall(_text(folder / "server.log"))
    traces = json.loads(_text(folder / "requests.json"))
    return Run(
        "goodbye" in source.lower() and printed.strip().strip("!.").lower() == "goodbye",
        [(int(tokens), int(cached)) for tokens, cached in counts],
        [trace for trace in traces if not trace["path"].endswith("/stream")],
        _text(folder / "agent.log"),
    )


def _text(path):
    return path.read_text(errors="replace") if path.exists() else ""


def _inside_the_sandbox(program, seconds, *flags):
    import httpx2

    folder = Path.cwd().parent
    serve = [Path(sys.executable).with_name("oam"), "serve", "--debug", *flags]
    work = [program, *_ARGUMENTS[Path(program).name].split(), TASK]
    with (
        (folder / "server.log").open("wb") as server_log,
        (folder / "agent.log").open("wb") as log,
        subprocess.Popen(serve, stdout=subprocess.PIPE, stderr=server_log) as server,
    ):
        if not (url := server.stdout.readline().decode().strip()):
            sys.exit(_text(folder / "server.log"))
        with suppress(subprocess.TimeoutExpired):
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            subprocess.run(work, timeout=float(seconds), **streams)
        traces = httpx2.get(f"{url}/logs?limit=1000").json()["data"]
        server.kill()
    (folder / "requests.json").write_text(json.dumps(traces))


if __name__ == "__main__":
    _inside_the_sandbox(*sys.argv[1:])
