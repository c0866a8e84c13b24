"""The Node.js example, on the scripted model and on real weights."""

import shutil
import subprocess
from pathlib import Path

from support.command import PROGRAM, calls
from support.downloads import SMOL, conda_program

EXAMPLE = Path(__file__).parents[1] / "examples/ferryman.mjs"


def printed(environment):
    node = shutil.which("node") or conda_program("nodejs", "node")
    variables = environment | {"OAM": PROGRAM}
    return subprocess.check_output([node, EXAMPLE], env=variables, text=True)


def test_scripted(oam):
    script = [calls("get_fare"), {"json": {"emotion": "proud", "line": "Three coins."}}]
    assert printed(oam.environment(script)) == "Three coins.\n(proud)\n"


def test_real(oam, smol_path):
    line, emotion = printed(oam.environment(env={"OAM_MODEL": SMOL})).rsplit("\n(", 1)
    assert line.strip()
    assert emotion.removesuffix(")\n").isalpha()
