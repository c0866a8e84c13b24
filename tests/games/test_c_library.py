"""The C library, built by its command and used by real C programs."""

import json
import subprocess
from pathlib import Path

import pytest
from support.command import Oam, calls

EXAMPLES = Path(__file__).parents[2] / "examples"
FARE = [calls("get_fare"), {"json": {"emotion": "happy", "line": "Three coins."}}]


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    folder = tmp_path_factory.mktemp("with spaces é")
    assert Oam(folder)("build-library").exit_code == 0
    for source in (Path(__file__).with_name("contract.c"), EXAMPLES / "ferryman.c"):
        flags = "-Wall", "-Werror", "-pthread", "-I.", "-L.", f"-Wl,-rpath,{folder}"
        command = ["cc", source, *flags, "-lOpenAppleModelsFFI", "-o", source.stem]
        subprocess.run(command, cwd=folder, check=True)
    return folder


def run(oam, *command):
    done = subprocess.run(command, env=oam.environment(FARE), capture_output=True, timeout=120)
    assert (done.returncode, done.stderr) == (0, b"")
    return done.stdout.decode()


@pytest.mark.parametrize(
    "promise",
    ["arguments", "timeout", "threads", "shutdown", "destroy-while-busy", "destroy-in-callback"],
)
def test_the_header_keeps_its_promise(oam, compiled, promise):
    assert run(oam, compiled / "contract", promise) == ""


def test_the_c_example(oam, compiled):
    result = json.loads(run(oam, compiled / "ferryman").splitlines()[1])["result"]
    assert (result["line"], result["toolCalls"][0]["output"]) == ("Three coins.", "3 copper coins")


def test_without_a_compiler_the_build_says_so(oam):
    run = oam("build-library", env={"CC": "no-such-compiler"})
    assert (run.exit_code, "install one" in run.stderr) == (1, True)
