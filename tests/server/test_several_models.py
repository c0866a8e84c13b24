"""One `oam serve` for all the models on disk, with memory for two of them."""

from datetime import UTC, datetime

import pytest
from support.command import Oam, wait_until
from support.noise import byte_model
from support.server import failure, serving_command
from support.upstream import saying, upstream_server

WINDOWS = {"own": 512, "second": 768, "third": 1024}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    oam = Oam(tmp_path_factory.mktemp("several"))
    for name, window in WINDOWS.items():
        path = "own.gguf" if name == "own" else f"studio/models/org/{name}/{name}-F16.gguf"
        byte_model(oam.write(path, b""), "llama", window)
    oam.write("studio/models/org/broken/broken-F16.gguf", b"no model")
    folders = {"LMSTUDIO_HOME": "studio", "OAM_MODELS_DIR": "none", "OAM_CONFIG": "config.toml"}
    variables = {name: str(oam.folder / path) for name, path in folders.items()}
    variables |= {"OAM_MEMORY_MB": "400", "OAM_MEMORY_CACHE_MB": "1"}
    with upstream_server(lambda _: saying("From afar.")) as behind:
        aliases = f'big = "third"\nfar = "{behind.url}"\nmine = "system"\ngone = "org/absent"'
        oam.write("config.toml", f'[aliases]\n{aliases}\n[serve]\nmodel-alias = ["gpt=second"]')
        with serving_command(oam, "--model", "own.gguf", env=variables) as served:
            served.folder = oam.folder
            yield served


def loaded(server):
    return {model["context_length"]: model for model in server.http.get("/api/ps").json()["models"]}


def window_of(server, model):
    refusal = server.chat([{"role": "user", "content": "x" * 1100}], model=model).json()
    return int(refusal["error"]["message"].rpartition(" ")[2])


def test_each_name_leads_to_its_model_and_the_longest_idle_makes_room(server):
    assert [*loaded(server)] == [512]
    assert [window_of(server, name) for name in ("gpt", "big")] == [768, 1024]
    assert sorted(loaded(server)) == [768, 1024]
    assert [window_of(server, name) for name in ("org/third", "mine")] == [1024, 512]
    assert sorted(loaded(server)) == [512, 1024]
    assert loaded(server)[512]["name"] == "own.gguf"
    assert server.chat(model="second", max_tokens=2).json()["model"] == "second"
    assert server.chat(model="far").json()["choices"][0]["message"]["content"] == "From afar."


def test_keep_alive_loads_keeps_and_unloads(server):
    def minutes_left(keep_alive):
        reply = server.post("/api/generate", model="second", keep_alive=keep_alive)
        assert reply.json()["done_reason"] == "load"
        left = datetime.fromisoformat(loaded(server)[768]["expires_at"]) - datetime.now(UTC)
        return round(left.total_seconds() / 60)

    assert [minutes_left(given) for given in ("1h30m", 120)] == [90, 2]
    assert minutes_left("-1s") == minutes_left(-1) > 10**6
    assert server.post("/api/chat", model="gpt", keep_alive=0).json()["done_reason"] == "unload"
    wait_until(lambda: 768 not in loaded(server))


def test_the_lists_have_all_that_can_answer(server):
    windows = {model.id: model.context_window for model in server.openai.models.list()}
    assert windows == {
        **dict.fromkeys(("system", "apple-foundationmodel", "own.gguf", "mine"), 512),
        "big": 1024,
        "far": None,
        "gpt": 768,
        "org/second:F16": 768,
        "org/third:F16": 1024,
    }
    assert [tag["name"] for tag in server.http.get("/api/tags").json()["models"]] == [*windows]
    assert "logit_bias" in server.openai.models.retrieve("big").supported_parameters
    shown = server.post("/api/show", model="big").json()
    assert shown["capabilities"] == ["completion", "tools"]
    assert shown["model_info"]["llama.context_length"] == 1024


def test_a_request_names_no_path_or_url_and_starts_no_download(server):
    files = [*server.folder.glob("studio/models/org/third/*")]
    for name in (*map(str, files), "studio/models/org/third", server.url, "smollm2", "gone"):
        assert failure(server.chat(model=name)) == (404, "model_not_found", "model")
    assert not (server.folder / "none").exists()
    assert failure(server.chat(model="broken"))[:2] == (503, "model_unavailable")
