"""Assembles a local model from a GGUF file."""

import atexit
import platform
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

from oam.core.errors import OamError
from oam.engine.disk_store import DiskStore, model_folder
from oam.engine.engine import Engine
from oam.engine.llama.library import build_identity
from oam.engine.llama.metadata import read_header
from oam.engine.llama.runner import LlamaRunner
from oam.engine.llama.weights import Weights
from oam.engine.machine import idle_prefix_bytes, thread_count
from oam.engine.pass_costs import remembered_costs
from oam.engine.prefix_cache import PrefixCache
from oam.engine.prefix_store import MemoryStore
from oam.engine.request import Techniques
from oam.engine.vocabulary import Vocabulary
from oam.families.format import Format, learn_format
from oam.families.template import TemplateFailed
from oam.models.local.model import LocalModel
from oam.models.local.profile import Profile, find_profile
from oam.models.model import DEFAULT_CONTEXT_SIZE, ModelInfo
from oam.store.gguf_names import projector_beside

SLOTS = 8


def describe(name: str, path: Path, context_size: int | None) -> ModelInfo:
    """Reads the file's metadata, not its weights."""
    weights = Weights(path, vocabulary_only=True)
    try:
        return _inspected(name, weights, context_size).info
    finally:
        weights.close()


def load(
    name: str,
    path: Path,
    context_size: int | None = None,
    *,
    techniques: Techniques | None = None,
    on_close: Callable[[], object] = lambda: None,
) -> LocalModel:
    with ExitStack() as undone_on_failure:
        weights = Weights(path)
        undone_on_failure.callback(weights.close)
        info, vocabulary, format_, profile = _inspected(name, weights, context_size)
        projector, projector_path = None, projector_beside(path)
        if projector_path:
            from oam.engine.llama.projector import Projector

            projector = Projector(projector_path, weights)
            undone_on_failure.callback(projector.close)
        runner = LlamaRunner(weights, SLOTS, info.context_size, projector)
        undone_on_failure.callback(runner.close)
        folder = model_folder(" ".join(map(_identity, filter(None, (path, projector_path)))))
        costs = remembered_costs(runner, folder / f"costs-{thread_count()}.json")
        cache = PrefixCache(runner, MemoryStore(idle_prefix_bytes()), DiskStore(folder))
        resources = undone_on_failure.pop_all()
    engine = Engine(runner, vocabulary, cache, costs, info.context_size, techniques or Techniques())

    def unload() -> None:
        on_close()
        atexit.unregister(model.close)
        resources.close()

    lay_out = projector.laid_out if projector else None
    model = LocalModel(info, engine, vocabulary, format_, profile, unload, lay_out)
    atexit.register(model.close)  # a GPU back end aborts at exit if its buffers are still held
    return model


class _Inspected(NamedTuple):
    info: ModelInfo
    vocabulary: Vocabulary
    format: Format
    profile: Profile


def _inspected(name: str, weights: Weights, context_size: int | None) -> _Inspected:
    vocabulary, header = weights.vocabulary(), read_header(weights.path)
    try:
        format_ = learn_format(weights.metadata("tokenizer.chat_template"), vocabulary)
    except TemplateFailed as error:
        problem = f"{weights.path}: its chat template fails: {error}"
        raise OamError("model_unavailable", problem) from None
    profile, source = find_profile(header.weights_digest, format_, len(vocabulary.pieces))
    wanted = context_size or DEFAULT_CONTEXT_SIZE
    info = ModelInfo(
        name,
        min(wanted, weights.trained_context or wanted),
        header.languages,
        controls_decoding=True,
        takes_penalties=True,
        sees_images=projector_beside(weights.path) is not None,
        tool_format=format_.name,
        weights_digest=header.weights_digest,
        profile=source,
        guards=profile.guards,
    )
    return _Inspected(info, vocabulary.for_markup(format_.markup), format_, profile)


def _identity(path: Path) -> str:
    """All that a saved state depends on. A file that is replaced or rewritten gets a new one."""
    status = path.stat()
    weights = (
        path.resolve(),
        status.st_ino,
        status.st_size,
        status.st_mtime_ns,
        status.st_ctime_ns,
    )
    return f"{weights} {build_identity()} {platform.machine()}"
