"""Assembles a local model from a GGUF file."""

import atexit
import platform
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from oam.core.errors import OamError
from oam.core.settings import whole_number
from oam.engine.disk_store import DiskStore, model_folder
from oam.engine.engine import Engine
from oam.engine.llama.footprint import footprint_of
from oam.engine.llama.library import build_identity, gpus
from oam.engine.llama.metadata import Header, read_header
from oam.engine.llama.runner import LlamaRunner
from oam.engine.llama.weights import Weights
from oam.engine.machine import idle_prefix_bytes, memory_bytes, thread_count
from oam.engine.pass_costs import remembered_costs
from oam.engine.prefix_cache import PrefixCache
from oam.engine.prefix_store import MemoryStore
from oam.engine.request import Techniques
from oam.engine.vocabulary import Vocabulary
from oam.families.format import Format, learn_format
from oam.families.template import TemplateFailed
from oam.models.local.model import LocalModel
from oam.models.local.profile import Profile, find_profile
from oam.models.model import ModelInfo
from oam.store.inventory import projector_of

SLOTS = 8


def describe(name: str, path: Path, context_size: int | None) -> ModelInfo:
    """Reads the file's metadata, not its weights."""
    header = _writing_header(name, path)
    weights = Weights(path, vocabulary_only=True)
    try:
        return _inspected(name, weights, header, window_of(header, context_size)).info
    finally:
        weights.close()


def load(
    name: str,
    path: Path,
    context_size: int | None = None,
    *,
    techniques: Techniques | None = None,
) -> LocalModel:
    header, projector_path = _writing_header(name, path), projector_of(path)
    window = window_of(header, context_size)
    overrides, gpu_layers = header.steady_rope(window), _gpu_layers(header, window, projector_path)
    with ExitStack() as undone_on_failure:
        weights = Weights(path, gpu_layers=gpu_layers, overrides=overrides)
        undone_on_failure.callback(weights.close)
        info, vocabulary, format_, profile = _inspected(name, weights, header, window)
        projector = None
        if projector_path:
            from oam.engine.llama.projector import Projector

            projector = Projector(projector_path, weights)
            undone_on_failure.callback(projector.close)
        runner = LlamaRunner(weights, SLOTS, window, projector)
        undone_on_failure.callback(runner.close)
        files = filter(None, (path, projector_path))
        settings = [*map(str, overrides.items()), runner.cache_type.name]
        folder = model_folder(" ".join([*map(_identity, files), *settings]))
        placement = thread_count() if gpu_layers < 0 else f"{thread_count()}-{gpu_layers}"
        costs = remembered_costs(runner, folder / f"costs-{placement}.json")
        memory = MemoryStore(idle_prefix_bytes())
        cache = PrefixCache(runner, memory, DiskStore(folder), vocabulary.ends)
        resources = undone_on_failure.pop_all()
    engine = Engine(runner, vocabulary, cache, costs, window, techniques or Techniques())

    def unload() -> None:
        atexit.unregister(model.close)
        resources.close()

    lay_out = projector.laid_out if projector else None
    model = LocalModel(info, engine, vocabulary, format_, profile, unload, lay_out)
    atexit.register(model.close)  # a GPU back end aborts at exit if its buffers are still held
    return model


def _writing_header(name: str, path: Path) -> Header:
    header = read_header(path)
    if header.is_encoder:
        problem = f"it is {header.kind} and writes no text; see `oam embed`, embed() and rerank()"
        raise OamError("model_unavailable", f"{name}: {problem}")
    return header


def window_of(header: Header, context_size: int | None) -> int:
    """By the machine's whole memory, not what is free, so that it is the same at each start."""
    wanted = context_size or footprint_of(header).default_window(
        memory_bytes(), [gpu.total_bytes for gpu in gpus()]
    )
    return min(wanted, header.setting("context_length") or wanted)


def _gpu_layers(header: Header, window: int, projector_path: Path | None) -> int:
    """-1 for all of them."""
    footprint, free = footprint_of(header), [gpu.free_bytes for gpu in gpus()]
    if free and projector_path:
        free[0] -= projector_path.stat().st_size
    count = whole_number("OAM_GPU_LAYERS", minimum=0)
    if count is None and free:
        count = footprint.gpu_layers(window, free)
    return -1 if count is None or count >= len(footprint.layers) else count


class _Inspected(NamedTuple):
    info: ModelInfo
    vocabulary: Vocabulary
    format: Format
    profile: Profile


def _inspected(name: str, weights: Weights, header: Header, window: int) -> _Inspected:
    vocabulary = weights.vocabulary()
    try:
        format_ = learn_format(weights.metadata("tokenizer.chat_template"), vocabulary)
    except TemplateFailed as error:
        problem = f"{weights.path}: its chat template fails: {error}"
        raise OamError("model_unavailable", problem) from None
    sampling = header.sampling(otherwise=format_.family.prose_sampling)
    format_ = replace(format_, family=replace(format_.family, prose_sampling=sampling))
    profile, source = find_profile(header.weights_digest, format_, len(vocabulary.pieces))
    info = ModelInfo(
        name,
        window,
        header.languages,
        controls_decoding=True,
        takes_penalties=True,
        takes_logit_bias=True,
        thinks=format_.thinking is not None,
        sees_images=projector_of(weights.path) is not None,
        tool_format=format_.name,
        weights_digest=header.weights_digest,
        profile=source,
        guards=profile.guards,
    )
    return _Inspected(info, vocabulary.for_markup(format_.markup), format_, profile)


def _identity(path: Path) -> str:
    """Of a file and the build. A file that is replaced or rewritten gets a new one."""
    status = path.stat()
    weights = (
        path.resolve(),
        status.st_ino,
        status.st_size,
        status.st_mtime_ns,
        status.st_ctime_ns,
    )
    return f"{weights} {build_identity()} {platform.machine()}"
