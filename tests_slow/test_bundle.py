"""A bundle, in a sandbox that holds nothing but the folder and the C library. Linux only."""

import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from support.command import calls, tool
from support.downloads import SMOL, conda_program

ROOT = Path(__file__).parents[1]
GLIBC = r"/\S*/(?:ld-linux[\w.-]*|lib(?:c|m|dl|pthread|rt|util|resolv)\.so\.\d+)"


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle") / "made"
    subprocess.run([ROOT / "scripts/bundle", folder, SMOL], check=True)
    return folder


@pytest.fixture
def bare(bundle, oam):
    """Runs the folder's oam: read-only, under another path, and without a network."""
    files = [bundle / "oam", *bundle.rglob("*.so*")]
    needed = subprocess.run(["ldd", *files], capture_output=True, text=True).stdout
    sandbox = [conda_program("bubblewrap", "bwrap"), "--unshare-net", "--clearenv"]
    for library in set(re.findall(GLIBC, needed)):
        sandbox += "--ro-bind", library, library
    sandbox += "--ro-bind", bundle, "/My Game/oam", "--bind", oam.folder, "/home"
    sandbox += "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp", "--chdir", "/home"
    sandbox += "--setenv", "HOME", "/home"

    def run(*arguments, stdin="", script=None, status=0):
        settings = {"OAM_THREADS": os.environ.get("OAM_THREADS", "1")}
        if script is not None:
            settings["OAM_SCRIPT"] = f"/home/{oam.write('script.json', script).name}"
        variables = [word for pair in settings.items() for word in ("--setenv", *pair)]
        command = [*sandbox, *variables, "/My Game/oam/oam", *arguments]
        ran = subprocess.run(command, input=stdin, capture_output=True, text=True)
        assert ran.returncode == status and "Traceback" not in ran.stderr, ran.stderr
        return ran.stdout

    return run


def talked(bare, **options):
    requests = {
        "npc/create": {"npc": "odo", "persona": {"name": "Odo", "role": "a ferryman"}},
        "npc/talk": {"npc": "odo", "line": "Good evening!"},
    }
    lines = [{"jsonrpc": "2.0", "id": m, "method": m, "params": p} for m, p in requests.items()]
    printed = bare("stdio", stdin="\n".join(map(json.dumps, lines)), **options)
    return json.loads(printed.splitlines()[-1])["result"]


def test_a_scripted_character(bare):
    assert talked(bare, script=[{"json": {"emotion": "proud", "line": "Aye."}}])["line"] == "Aye."


def test_a_character_on_the_bundled_model(bare):
    reply = talked(bare)
    assert reply["line"] and reply["usage"]["outputTokens"] > 3


def test_attachments_and_tools(bare, oam):
    oam.write("notes.html", "<p>The fare is 3 coins.</p>")
    flags = "--json", "-f", "notes.html", "--tool-json", json.dumps(tool("fare"))
    printed = bare("respond", *flags, "The fare?", script=[calls("fare")], status=10)
    assert json.loads(printed)["status"] == "tool_calls"


def test_the_kernels_are_not_this_cpu_s(bundle):
    kernels = next(bundle.rglob("libggml-cpu.so*"))
    code = subprocess.check_output(["objdump", "--disassemble", kernels], text=True)
    assert not re.search(r"%zmm|vpdpbusd|tileloadd|\bsmmla\b", code)


def test_it_holds_no_library_under_the_gpl(bundle):
    assert [path for path in bundle.rglob("lib*") if re.search("x265|readline", path.name)] == []
