"""Getting, keeping and removing models, against a stand-in hub on loopback."""

import json
import signal
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
from support.command import finish, on_a_terminal
from support.hub import Hub, tiny_llama
from support.noise import noise_model

from oam import OamError, open_model

TINY = "acme/tiny"
SAY = ("respond", "--max-tokens", "2", "Hi")


@pytest.fixture
def hub(oam):
    with Hub() as server:
        server.repositories[TINY] = tiny_llama()
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        oam.env |= {"HF_ENDPOINT": server.url, "HF_HOME": str(oam.folder / "hf"), "HF_TOKEN": ""}
        oam.env |= {"OAM_MODELS_DIR": str(oam.folder / "models"), "HF_HUB_DISABLE_TELEMETRY": "1"}
        yield server
        server.may_finish.set()
        server.shutdown()


def test_a_time_limit_of_years_is_no_fault(oam, hub):
    years = dict.fromkeys(("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"), "2000000000")
    assert oam("models", "pull", TINY, env=years).exit_code == 0


def listed(oam):
    return [model["name"] for model in oam("models", "list", "--json").json["models"]]


def test_an_earlier_default_stays_until_the_user_moves_and_is_told_of_once(oam, hub):
    earlier, newer = "HuggingFaceTB/SmolLM2-1.7B-Instruct", "HuggingFaceTB/SmolLM3-3B"
    hub.repositories |= dict.fromkeys((earlier, newer), hub.repositories[TINY])
    oam("models", "pull", earlier)
    assert "oam models pull --upgrade" in oam(*SAY).stderr
    assert "upgrade" not in oam(*SAY).stderr + oam("models", "pull").stderr
    assert oam("available").json["variant"] == earlier
    assert oam("models", "pull", "--upgrade", earlier).exit_code == 2
    assert oam("models", "pull", "--upgrade").exit_code == 0
    assert oam("available").json["variant"] == newer


def test_the_default_moves_past_a_refusal_and_then_needs_no_network(oam, hub):
    fallback = "HuggingFaceTB/SmolLM3-3B"
    hub.repositories[fallback] = tiny_llama(model_type="smollm3")
    assert (oam("available").json["reason"], oam("models", "path").exit_code) == (
        "model_not_ready",
        3,
    )
    assert hub.requests == []

    run = oam(*SAY)
    assert run.exit_code == 0
    assert run.stderr.startswith(f"Downloading {fallback} (5.3 MB)")
    assert hub.requests[0] == ("GET", "/api/models/ggml-org/SmolLM3-3B-GGUF")

    hub.requests.clear()
    path = Path(oam("models", "path").stdout.removesuffix("\n"))
    assert [
        file
        for file in (oam.folder / "models").rglob("*")
        if file.is_file() and file.stat().st_size
    ] == [path]
    assert oam(*SAY).exit_code == oam("models", "pull").exit_code == 0
    report = oam("available").json
    assert (report["model"], report["variant"]) == ("system", fallback)
    assert (report["contextSize"], report["supportedLanguages"]) == (2048, ["en", "de"])
    assert hub.requests == []

    assert oam("models", "list").stdout.split()[::3] == [fallback, "(system)"]
    assert oam("models", "remove", fallback).exit_code == 0
    assert (listed(oam), oam("models", "remove", fallback).exit_code) == ([], 2)


def test_a_terminal_shows_progress_bars(oam, hub):
    exit_code, screen = on_a_terminal(oam, b"", "models", "pull", TINY)
    assert (exit_code, "model.safetensors:" in screen, "Converting:" in screen) == (0, True, True)


def test_a_failing_hub_is_an_error_and_not_a_refusal(oam, hub):
    hub.status_of_unknown = 500
    run = oam("respond", "--json", "Hi")
    assert (run.exit_code, run.error["code"]) == (3, "model_unavailable")
    assert all("SmolLM2" not in path for _, path in hub.requests)


def test_a_gguf_is_chosen_by_its_quantization(oam, hub):
    names = ["m-Q4_K_M.gguf", "m-Q8_0.gguf", "m-IQ4_0.gguf", "m-BF16.gguf", "mmproj-F16.gguf"]
    hub.repositories["acme/gguf"] = dict.fromkeys(names, noise_model("phi3").read_bytes())
    assert oam("models", "pull", "acme/gguf").stdout.endswith("/m-Q4_K_M.gguf\n")
    assert oam("models", "pull", "acme/gguf:q8_0").stdout.endswith("/m-Q8_0.gguf\n")
    run = oam("models", "pull", "acme/gguf:F16")
    assert run.exit_code == 3
    assert "m-BF16.gguf" in run.stderr
    assert listed(oam) == ["acme/gguf", "acme/gguf:Q8_0"]


def test_another_architecture_is_refused_before_its_weights_are_fetched(oam, hub):
    hub.repositories[TINY] = tiny_llama(model_type="mamba")
    run = oam("models", "pull", TINY)
    assert run.exit_code == 3
    assert "$.model_type is 'mamba'" in run.stderr
    assert not hub.half_sent.is_set()


@pytest.mark.parametrize(
    ("number", "during"),
    [(signal.SIGINT, "download"), (signal.SIGKILL, "download"), (signal.SIGKILL, "conversion")],
)
def test_an_interrupted_pull_leaves_nothing_broken(oam, hub, number, during):
    if during == "download":
        hub.may_finish.clear()
    with oam.start("models", "pull", TINY) as process:
        assert hub.half_sent.wait(60)
        while during == "conversion" and b"Converting" not in process.stderr.readline():
            assert process.poll() is None
        process.send_signal(number)
        assert finish(process).exit_code in (130, -signal.SIGKILL)
    hub.may_finish.set()
    assert listed(oam) == []
    assert oam(*SAY, "--model", TINY).exit_code == 0


def test_two_pulls_at_once_download_once(oam, hub):
    hub.may_finish.clear()
    with oam.start("models", "pull", TINY) as first:
        assert hub.half_sent.wait(60)
        with oam.start("models", "pull", TINY) as second:
            assert b"Waiting for another process" in second.stderr.readline()
            hub.may_finish.set()
            runs = finish(first), finish(second)
    assert [run.exit_code for run in runs] == [0, 0]
    assert runs[0].stdout == runs[1].stdout
    assert sum(verb == "GET" and path.endswith("safetensors") for verb, path in hub.requests) == 1


def test_a_folder_is_converted_once_and_never_written_to(oam, hub):
    scaling = {"rope_type": "llama3", "factor": 8, "low_freq_factor": 1, "high_freq_factor": 4}
    files = tiny_llama(rope_scaling=scaling | {"original_max_position_embeddings": 256})
    for name, data in files.items():
        oam.write(f"my model/{name}", data)
    runs = [oam(*SAY, "--model", "my model") for _ in range(2)]
    assert [(run.exit_code, "Converting" in run.stderr) for run in runs] == [(0, True), (0, False)]
    assert oam("models", "remove", "my model").exit_code == 0
    assert {path.name for path in (oam.folder / "my model").iterdir()} == set(files)
    assert hub.requests == []


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("config.json", "{", "config.json: not valid JSON"),
        ("config.json", json.dumps({"model_type": "llama"}), "'vocab_size' is missing"),
        ("model.safetensors", None, "model.safetensors is cut short"),
    ],
)
def test_a_bad_folder_is_named_with_its_fault(oam, hub, name, content, cause):
    for file, data in hub.repositories[TINY].items():
        oam.write(f"broken/{file}", data if file != name else content or data[:-100])
    run = oam(*SAY, "--model", "broken")
    assert run.exit_code == 3
    assert cause in run.stderr


@pytest.mark.parametrize("fault", ["missing", "empty", "text", "cut short"])
def test_a_bad_model_file_is_named(oam, fault):
    contents = {
        "empty": b"",
        "text": b"<html>Not found</html>",
        "cut short": noise_model("phi3").read_bytes()[:-9000],
    }
    if fault in contents:
        oam.write("bad.gguf", contents[fault])
    run = oam(*SAY, "--json", "--model", "bad.gguf")
    assert (run.exit_code, run.stdout, run.error["code"]) == (3, "", "model_unavailable")
    assert "bad.gguf: " in run.error["message"]
    assert oam("available", "--model", "bad.gguf").exit_code == 3


@pytest.mark.parametrize("fails", ["at once", "part-way"])
def test_a_disk_without_room_is_named_and_left_as_it_was(oam, monkeypatch, fails):
    for name, content in tiny_llama().items():
        oam.write(f"source/{name}", content)
    models = oam.folder / "models"
    monkeypatch.setenv("OAM_MODELS_DIR", str(models))
    disk = SimpleNamespace(free=2**20 if fails == "at once" else 2**40)

    def fill(source, target, quantization):
        target.write_bytes(b"half")
        disk.free = 0
        raise OSError("iostream error")

    monkeypatch.setattr("shutil.disk_usage", lambda _: disk)
    monkeypatch.setattr("oam.store.convert.quantize", fill)
    cause = r"space: it needs about 4\.9 MB" if fails == "at once" else "ran out of space"
    with pytest.raises(OamError, match=cause):
        open_model(oam.folder / "source")
    assert [*models.rglob("*.gguf")] == []
