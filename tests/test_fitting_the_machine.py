"""What the loader takes from a GGUF's header and from the machine."""

from contextlib import closing

import llama_cpp
import numpy as np
import pytest
from support.architectures import ARCHITECTURES, ORIGINAL_CONTEXT
from support.noise import byte_model

from oam import Agent, OamError, Text, open_model
from oam.core.sampling import Sampling
from oam.engine import machine
from oam.engine.llama.footprint import Footprint, Layer, footprint_of
from oam.engine.llama.library import DeviceMemory, devices
from oam.engine.llama.metadata import read_header
from oam.engine.llama.runner import LlamaRunner
from oam.engine.llama.weights import Weights
from oam.engine.runner import Span
from oam.models.local import loader

GIB = 2**30
THREE_BILLION = Footprint(2 * GIB, [Layer(48 * 2**20, 2048)] * 36 + [Layer(200 * 2**20, 0)])


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setenv("OAM_THREADS", "1")
    return tmp_path / "model.gguf"


@pytest.mark.parametrize(
    ("memory_gib", "gpu_gib", "window"),
    [(2, [], 8192), (8, [], 20480), (16, [], 32768), (64, [4], 12288), (64, [2], 8192)],
)
def test_the_default_window_follows_the_memory(memory_gib, gpu_gib, window):
    gpu_bytes = [size * GIB for size in gpu_gib]
    assert THREE_BILLION.default_window(memory_gib * GIB, gpu_bytes) == window


@pytest.mark.parametrize(
    ("trained", "asked", "window"),
    [(131072, None, 32768), (2048, None, 2048), (131072, 50000, 50000), (2048, 50000, 2048)],
)
def test_the_window_follows_the_model_and_the_user(oam, path, trained, asked, window):
    byte_model(path, "llama", trained)
    flags = ["--context-size", str(asked)] if asked else []
    assert oam("available", "--model", str(path), *flags).json["contextSize"] == window


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_the_header_tells_what_a_token_takes(path, architecture):
    weights = Weights(byte_model(path, architecture))
    runner, sizes = LlamaRunner(weights, 1, 100), []
    runner.reserve(20)
    for start in (0, 10):
        runner.decode([Span(0, start, range(10), frozenset({start + 9}))])
        sizes.append(runner.save(0).size)
    runner.close()
    weights.close()
    estimate = footprint_of(read_header(path)).token_bytes
    assert estimate <= (sizes[1] - sizes[0]) / 10 <= estimate + 24  # and each cell's position


def test_all_parts_of_a_split_file_count(path, tmp_path):
    byte_model(tmp_path / "split.gguf", "llama", split_max_tensors=5)
    first, *_, last = sorted(tmp_path.glob("split-*"))
    assert footprint_of(read_header(first)) == footprint_of(read_header(byte_model(path, "llama")))
    last.unlink()
    with pytest.raises(OamError, match=f"{last.name}: cannot be loaded"):
        open_model(first)


@pytest.mark.parametrize(("gpu_gib", "layers"), [([8], 37), ([2, 2], 29), ([2], 13), ([1], 0)])
def test_as_many_layers_go_to_the_gpus_as_fit(gpu_gib, layers):
    assert THREE_BILLION.gpu_layers(8192, [size * GIB for size in gpu_gib]) == layers


@pytest.mark.parametrize(
    ("free_bytes", "given", "layers"),
    [(8 * GIB, "", -1), (GIB + 1_500_000, "", 2), (8 * GIB, "0", 0), (GIB, "99", -1)],
)
def test_llama_cpp_is_told_how_many_layers(path, monkeypatch, free_bytes, given, layers):
    def load(path, params):
        told.append(params.n_gpu_layers)
        return real(path, params)

    told, real = [], llama_cpp.llama_model_load_from_file
    monkeypatch.setattr(llama_cpp, "llama_model_load_from_file", load)
    monkeypatch.setattr(loader, "gpus", lambda: [DeviceMemory(free_bytes, 8 * GIB)])
    monkeypatch.setenv("OAM_GPU_LAYERS", given)
    open_model(byte_model(path, "llama")).close()
    assert told == [layers]


def test_ggml_tells_a_devices_memory():
    (cpu,) = devices(0)
    assert cpu.total_bytes == pytest.approx(machine.psutil.virtual_memory().total, rel=0.05)


@pytest.mark.parametrize(("listed", "threads"), [("0-7,8,9-11\n", 6), (None, 14)])
def test_efficiency_cores_get_no_thread(tmp_path, monkeypatch, listed, threads):
    """Six cores of two hardware threads, and eight of one."""
    files = {"devices/cpu_core/cpus": listed} if listed else {}
    for cpu in range(20):
        siblings = f"{cpu // 2 * 2}-{cpu // 2 * 2 + 1}" if cpu < 12 else str(cpu)
        files[f"devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"] = siblings
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    monkeypatch.delenv("OAM_THREADS", raising=False)
    monkeypatch.setattr(machine, "_SYSFS", tmp_path)
    monkeypatch.setattr(machine.sys, "platform", "linux")
    monkeypatch.setattr(machine.os, "sched_getaffinity", lambda _: range(20), raising=False)
    monkeypatch.setattr(machine.psutil, "cpu_count", lambda logical: 14)
    assert machine.thread_count() == threads


@pytest.mark.parametrize(
    ("stored", "sampling"),
    [
        ({}, Sampling(0.6, 0.9)),
        ({"temp": 1.0, "top_p": 0.95, "top_k": 64}, Sampling(1, 0.95, 64)),
        ({"temp": 0.3, "top_k": 0}, Sampling(0.3, 0.9)),
        ({"temp": float("nan"), "top_p": 7.0, "top_k": -1}, Sampling(0.6, 1)),
    ],
)
def test_the_headers_sampling_is_the_default(path, stored, sampling):
    model = open_model(byte_model(path, "llama", sampling=stored))
    model.close()
    assert model.format.family.prose_sampling == sampling


def test_a_given_temperature_leaves_the_models_other_defaults(path):
    def reply(**options):
        return Agent(model=model, **options).respond_sync("Hi", max_tokens=12, seed=1).text

    model = open_model(byte_model(path, "llama", sampling={"top_k": 1}))
    assert reply(temperature=2) == reply(temperature=0) != reply(temperature=2, top_k=50)
    model.close()


def first_scores(model, prompt):
    *events, _ = Agent(model=model).stream(prompt, max_tokens=1, temperature=0, top_logprobs=5)
    score = next(event.scores[0] for event in events if isinstance(event, Text) and event.scores)
    return [other.logprob for other in score.alternatives]


def phi_logits(path, window, overrides, cells):
    with closing(Weights(path, overrides=overrides)) as weights:
        runner = LlamaRunner(weights, 1, window)
        with closing(runner):
            runner.reserve(cells)
            return runner.decode([Span(0, 0, range(99), frozenset({98}))])[0][98].copy()


@pytest.mark.parametrize("window", [ORIGINAL_CONTEXT, 2048])
def test_phi_reads_as_it_would_with_its_whole_window_allocated(path, window):
    byte_model(path, "phi3")
    allocated = phi_logits(path, window, {}, window - 256)  # a runner adds 256
    for cells in (100, ORIGINAL_CONTEXT + 1):
        steady = phi_logits(path, window, read_header(path).steady_rope(window), cells)
        assert np.allclose(steady, allocated, atol=0.01)


def test_phi_answers_alike_before_and_after_its_context_has_grown(path):
    model = open_model(byte_model(path, "phi3"))
    before = first_scores(model, "north gate " * 9)
    first_scores(model, "a long road " * 80)
    assert first_scores(model, "north gate " * 9) == pytest.approx(before, abs=0.01)
    model.close()
