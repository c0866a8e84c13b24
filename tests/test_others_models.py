"""The models of Ollama, LM Studio and the Hugging Face cache, laid out as those programs do."""

import hashlib
import json

import pytest
from click.testing import CliRunner
from support.hub import tiny_llama
from support.noise import byte_model

from oam import Agent, OamError, open_model
from oam.cli.main import oam as command
from oam.store.inventory import projector_of
from oam.store.locate import on_disk, remove_model

LAYER = "application/vnd.ollama.image."


@pytest.fixture
def home(oam, monkeypatch):
    for name in ("OLLAMA_MODELS", "LMSTUDIO_HOME"):
        monkeypatch.delenv(name)
    monkeypatch.setenv("HOME", str(oam.folder))
    monkeypatch.setenv("OAM_MODELS_DIR", str(oam.folder / "ours"))
    monkeypatch.setattr("oam.store.others.ollama._SERVICE_FOLDER", oam.folder / "service")
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(oam.folder / "hub"))
    monkeypatch.setattr("oam.store.hub.HfApi", None)  # nothing is downloaded
    return oam


def blob(home, content, folder=".ollama/models"):
    digest = hashlib.sha256(content).hexdigest()
    home.write(f"{folder}/blobs/sha256-{digest}", content)
    return f"sha256:{digest}"


def manifest(home, folder=".ollama/models", **layers):
    listed = [{"mediaType": LAYER + k, "digest": blob(home, v, folder)} for k, v in layers.items()]
    return json.dumps({"schemaVersion": 2, "layers": listed}).encode()


def cached(home, repository, files, revision="c" * 40):
    folder = f"hub/models--{repository.replace('/', '--')}"
    home.write(f"{folder}/refs/main", revision)
    (snapshot := home.folder / folder / "snapshots" / revision).mkdir(parents=True)
    for name, content in files.items():
        digest = hashlib.sha256(content).hexdigest()
        (snapshot / name).symlink_to(home.write(f"{folder}/blobs/{digest}", content))


def listed():
    models = json.loads(CliRunner().invoke(command, ["models", "list", "--json"]).stdout)["models"]
    return {model["name"]: model["source"] for model in models}


def content(name):
    return on_disk(name)[1].read_bytes()


def test_ollamas_models_go_by_its_names(home, monkeypatch):
    folder = ".ollama/models/manifests"
    for path, layers in {
        "registry.ollama.ai/library/eye/latest": {"model": b"eye", "projector": b"lens"},
        "registry.ollama.ai/ada/notes/3b": {"model": b"notes"},
        "hf.co/acme/Big-GGUF/Q8_0": {"model": b"big"},
        "registry.ollama.ai/library/far/cloud": {},
        "registry.ollama.ai/library/tuned/latest": {"model": b"eye", "adapter": b"lora"},
    }.items():
        home.write(f"{folder}/{path}", manifest(home, **layers))
    home.write(f"{folder}/registry.ollama.ai/library/broken/latest", "{")
    children = [{"digest": "sha256:" + "0" * 64, "format": "safetensors"}]
    children += [{"digest": blob(home, manifest(home, model=b"new")), "format": "gguf"}]
    home.write(f"{folder}-v2/ollama.com/library/new/1b", {"manifests": children})

    names = ["eye:latest", "ada/notes:3b", "hf.co/acme/Big-GGUF:Q8_0", "new:1b"]
    assert listed() == dict.fromkeys(names, "ollama")
    assert [*map(content, ["Eye", *names])] == [b"eye", b"eye", b"notes", b"big", b"new"]
    assert projector_of(on_disk("eye")[1]).read_bytes() == b"lens"
    with pytest.raises(OamError, match="eye:latest belongs to Ollama"):
        remove_model("eye")
    monkeypatch.setenv("OLLAMA_MODELS", str(home.folder / "elsewhere"))
    assert listed() == {}


def test_an_ollama_model_runs_in_place_and_what_is_not_applied_is_named(home, caplog):
    weights = byte_model(home.folder / "tiny.gguf", "llama", 256).read_bytes()
    layers = manifest(home, "service", model=weights, system=b"You are a pirate.")
    home.write("service/manifests/registry.ollama.ai/library/pirate/latest", layers)
    with open_model("pirate") as model:
        assert Agent(model=model).respond_sync("Hi", max_tokens=1).usage.output_tokens == 1
    assert "does not apply its Modelfile's SYSTEM" in caplog.text
    assert not (home.folder / "ours").exists()


@pytest.mark.parametrize("way", ["default", "earlier", "pointer", "setting", "variable"])
def test_lm_studios_models_go_by_their_repository_or_its_key(home, monkeypatch, way):
    folder = {"default": ".lmstudio", "earlier": ".cache/lm-studio"}.get(way, "moved") + "/models"
    if way == "pointer":
        home.write(".lmstudio-home-pointer", f"{home.folder}/moved\n")
    if way == "setting":
        home.write(".lmstudio/settings.json", {"downloadsFolder": f"{home.folder}/{folder}"})
    if way == "variable":
        monkeypatch.setenv("LMSTUDIO_HOME", f"{home.folder}/moved")
    for name in ("T-Q4_K_M", "T-Q8_0", "mmproj-T-F16", "T-F16-00001-of-00002"):
        home.write(f"{folder}/acme/T-GGUF/{name}.gguf", name)
    assert listed() == dict.fromkeys(["acme/T-GGUF:Q4_K_M", "acme/T-GGUF:Q8_0"], "lmstudio")
    assert {*map(content, ["acme/T-GGUF", "t", "t@q4_k_m"])} == {b"T-Q4_K_M"}
    assert {*map(content, ["acme/T-GGUF:q8_0", "t@q8_0"])} == {b"T-Q8_0"}


def test_the_default_is_not_downloaded_if_the_hub_cache_has_it(home):
    cached(home, "ggml-org/SmolLM3-3B-GGUF", {"SmolLM3-Q4_K_M.gguf": b"old"}, "d" * 40)
    cached(home, "ggml-org/SmolLM3-3B-GGUF", {"SmolLM3-Q4_K_M.gguf": b"main"})
    assert content("system") == content("smollm3") == b"main"
    line = CliRunner().invoke(command, ["models"]).stdout
    assert line.split()[3:] == ["(system)", "(smollm3)", "in", "huggingface"]


def test_cached_safetensors_are_converted_without_a_download(home):
    name, files = "HuggingFaceTB/SmolLM2-360M-Instruct", tiny_llama()
    cached(home, name, files)
    cached(home, "acme/partial", {"config.json": files["config.json"]})
    cached(home, "acme/mamba", files | {"config.json": b'{"model_type": "mamba"}'})
    assert (listed(), on_disk("smollm2:360m")) == ({name: "huggingface"}, None)
    assert CliRunner().invoke(command, ["models", "pull", "smollm2:360m"]).exit_code == 0
    assert listed() == {name: "oam"}
    assert remove_model("smollm2:360m") == name
    assert listed() == {name: "huggingface"}
