"""The C# client on .NET, and the add-on in headless Godot, against the scripted model."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest
from support.bridge import KEY, listening
from support.command import PROGRAM, calls, wait_until
from support.downloads import conda_program, debian_godot

ROOT = Path(__file__).parents[1]
LINE = "Två biljetter, och välkommen ombord på färjan 🚢."
ANSWER = {"json": {"emotion": "proud", "line": LINE, "player_options": ["Thanks.", "Farewell."]}}
BOOKING = calls("book", names=["Ada", "Bo"], deck="Lower", bags=2)
BOOKING["toolCalls"] += calls("refuse")["toolCalls"]
GAME = [BOOKING, ANSWER, calls("wait"), ANSWER]
SALE = [calls("sell_tickets", count=2), ANSWER]


@pytest.fixture(params=["started by the game", "already listening"])
def listener(request, oam):
    """Nothing, or the address and the key."""
    if request.param == "started by the game":
        yield []
    else:
        with listening(oam, script=GAME) as (_, port):
            yield [f"ws://127.0.0.1:{port}", KEY]


def check_the_game(seen):
    """What both clients must have seen of `GAME`."""
    assert len(seen["texts"]) > 1
    assert all(LINE.startswith(text) for text in seen["texts"])
    assert (seen["texts"][-1], seen["emotion"]) == (LINE, "proud")
    for reply in (seen["reply"], seen["replyAfterRestoring"]):
        reply = reply.get("Json", reply)
        assert (reply["line"], reply["playerOptions"]) == (LINE, ["Thanks.", "Farewell."])
        booked, refused = sorted(reply["toolCalls"], key=lambda record: record["call"]["name"])
        assert booked["output"] == "Ada+Bo Lower 2 0.5"
        assert (refused["output"], refused["isError"]) == ("no oil", True)
    assert [(npc["name"], npc["turnCount"]) for npc in seen["restored"]] == [("Odo", 1)]
    assert (seen["world"]["fare"], seen["world"]["log"]) == (2.5, "é" * 300_000)
    assert seen["changes"] == [seen["world"]["sign"]]


@pytest.fixture(scope="module")
def dotnet(tmp_path_factory):
    """Runs a project, built from a copy with no source of packages."""
    program = conda_program("dotnet-sdk=8", "dotnet", within="lib/dotnet")
    copy = tmp_path_factory.mktemp("dotnet")
    for folder in ("clients/csharp", "tests_slow/csharp"):
        shutil.copytree(ROOT / folder, copy / folder, ignore=shutil.ignore_patterns("bin", "obj"))
    (copy / "none").mkdir()
    settings = {
        "DOTNET_CLI_TELEMETRY_OPTOUT": "1",
        "DOTNET_CLI_WORKLOAD_UPDATE_NOTIFY_DISABLE": "true",
        "DOTNET_GENERATE_ASPNET_CERTIFICATE": "false",
        "DOTNET_CLI_HOME": str(copy),
    }
    for project in ("clients/csharp/Sample", "tests_slow/csharp"):
        flags = "--source", copy / "none", "--output", copy / "out", "--disable-build-servers"
        build = [program, "build", copy / project, *flags]
        subprocess.run(build, env=os.environ | settings, check=True)

    def run(name, *arguments, **options):
        command = [program, copy / f"out/{name}.dll", *arguments]
        return subprocess.check_output(command, encoding="utf-8", timeout=120, **options)

    return run


def test_csharp(dotnet, oam, listener):
    seen = json.loads(dotnet("Checks", *listener or [PROGRAM], env=oam.environment(GAME)))
    check_the_game(seen)
    assert seen["otherThreads"] == 0
    assert (seen["world"]["seed"], seen["world"]["sign"]) == (2**63 - 1, '"\\\n\x01\u2028🚢')
    assert seen["schema"]["required"] == ["names", "deck", "bags"]
    assert seen["schema"]["properties"]["names"]["description"] == "Who travels."
    assert any("persona.rol" in warning for warning in seen["warnings"])
    assert (seen["cancelled"], seen["toolWasCancelled"]) == ("TaskCanceledException", True)
    assert seen["cutSave"] == "FormatException"
    assert seen["deleted"].startswith("npc_not_found")
    assert seen["gone"].startswith("disconnected")
    assert seen["missing"].startswith("disconnected: no-such-oam cannot be started")


def test_the_csharp_sample_sells_and_remembers(dotnet, oam):
    options = {"env": oam.environment(SALE, {"LANG": "C.UTF-8"}), "cwd": oam.folder}
    for line in ("Two tickets, please.", "And two for my friends."):
        printed = dotnet("Sample", PROGRAM, input=f"{line}\n", **options)
        assert f"{LINE}\n(proud; you have 4 coins)\n  - Thanks." in printed
    saved = (oam.folder / "odo.json").read_text()
    assert "Two tickets" in saved and "my friends" in saved


@pytest.fixture(scope="module")
def godot(tmp_path_factory):
    """Runs a function of checks.gd in a copy of the sample project. GODOT names another Godot."""
    project = tmp_path_factory.mktemp("godot") / "project"
    shutil.copytree(ROOT / "clients/godot", project)
    shutil.copy(ROOT / "tests_slow/godot/checks.gd", project)
    program = [os.environ["GODOT"]] if "GODOT" in os.environ else debian_godot()
    command = [*program, "--headless", "--path", project]
    settings = {f"XDG_{kind}_HOME": str(project.parent) for kind in ("CONFIG", "DATA", "CACHE")}
    settings["PATH"] = f"{Path(PROGRAM).parent}:{os.environ['PATH']}"
    subprocess.run([*command, "--import"], env=os.environ | settings, check=True, timeout=600)

    def run(environment, *arguments):
        played = subprocess.run(
            [*command, "--script", "checks.gd", "--", *arguments],
            env=environment | settings,
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert played.returncode == 0 and "SCRIPT ERROR" not in played.stderr, played.stderr
        return json.loads((project / "seen.json").read_text())

    return run


def test_godot(godot, oam, listener):
    seen = godot(oam.environment(GAME), "everything", *listener)
    check_the_game(seen)
    assert seen["world"]["sign"] == '"\\v\n\x01\x0b🚢'
    assert seen["errors"] == ["cancelled", "invalid_params"]
    assert repr(seen["world"]["tide"]) == repr([1.0, -2, "3\\", 1e-7, 2**62 + 1])
    assert (seen["restores"], seen["worldRestores"]) == ([False, True], [True, False])
    assert (seen["afterFreeing"], seen["gone"]) == ([], "disconnected")


def test_the_godot_sample_sells_and_leaves_no_process(godot, oam):
    environment = oam.environment(SALE)
    seen = godot(environment, "sample")
    assert (seen["Line"], seen["Emotion"], seen["Purse"]) == (LINE, "proud", "4 coins")
    assert seen["buttons"] == ["Thanks.", "Farewell."]

    def is_ours(process):
        is_listener = "websocket" in (process.info["cmdline"] or ())
        return is_listener and oam.folder.name in process.environ().get("OAM_SCRIPT", "")

    wait_until(lambda: not any(map(is_ours, psutil.process_iter(["cmdline"]))))


def test_godot_reports_a_missing_program(godot, oam):
    seen = godot(oam.environment(), "missing")
    assert (seen["reply"], seen["errors"]) == ({}, ["disconnected"])
