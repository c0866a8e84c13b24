"""Assembles a local model from a GGUF file."""

import atexit
import platform
from collections.abc import Callable
from pathlib import Path

from oam.core.errors import OamError
from oam.engine.disk_store import DiskStore, model_folder
from oam.engine.engine import Engine
from oam.engine.llama.library import build_identity
from oam.engine.llama.metadata import string_list
from oam.engine.llama.runner import LlamaRunner
from oam.engine.llama.weights import Weights
from oam.engine.machine import idle_prefix_bytes, thread_count
from oam.engine.pass_costs import remembered_costs
from oam.engine.prefix_cache import PrefixCache
from oam.engine.prefix_store import MemoryStore
from oam.engine.request import Techniques
from oam.formats.prompt import PromptWriter
from oam.formats.readout import Readout, stored_readout
from oam.formats.steering import Steering
from oam.formats.template import TemplateFailed
from oam.models.local import LocalModel
from oam.models.model import DEFAULT_CONTEXT_SIZE, ModelInfo
from oam.store.gguf_names import projector_beside

SLOTS = 8


def describe(name: str, path: Path, context_size: int | None) -> ModelInfo:
    """Reads the file's metadata, not its weights."""
    weights = Weights(path, vocabulary_only=True)
    try:
        return _info(name, weights, context_size, projector_beside(path))
    finally:
        weights.close()


def load(
    name: str,
    path: Path,
    context_size: int | None = None,
    *,
    techniques: Techniques | None = None,
    readout: Readout | None = None,
    on_close: Callable[[], object] = lambda: None,
) -> LocalModel:
    """`readout` takes the place of the one that was fitted to the model."""
    weights = Weights(path)
    projector, projector_path = None, projector_beside(path)
    info = _info(name, weights, context_size, projector_path)
    if projector_path:
        from oam.engine.llama.projector import Projector

        projector = Projector(projector_path, weights)
    runner = LlamaRunner(weights, SLOTS, info.context_size, projector)
    try:
        vocabulary = weights.vocabulary()
        template = weights.metadata("tokenizer.chat_template")
        writer = PromptWriter(template, vocabulary, shows_images=info.sees_images)
        folder = model_folder(" ".join(map(_identity, filter(None, (path, projector_path)))))
        costs = remembered_costs(runner, folder / f"costs-{thread_count()}.json")
        cache = PrefixCache(runner, MemoryStore(idle_prefix_bytes()), DiskStore(folder))
    except BaseException as error:
        runner.close()
        weights.close()
        if isinstance(error, TemplateFailed):
            raise OamError(
                "model_unavailable", f"{path}: its chat template fails: {error}"
            ) from None
        raise
    engine = Engine(runner, vocabulary, cache, costs, info.context_size, techniques or Techniques())

    def unload() -> None:
        on_close()
        atexit.unregister(model.close)
        if projector:
            projector.close()
        weights.close()

    if readout is None and (fitted := writer.family.readouts.get(weights.parameters)):
        readout = stored_readout(fitted)
    steering = Steering(writer.family, vocabulary, readout)
    lay_out = projector.laid_out if projector else None
    model = LocalModel(info, engine, vocabulary, writer, steering, unload, lay_out)
    atexit.register(model.close)  # a GPU back end aborts at exit if its buffers are still held
    return model


def _info(
    name: str, weights: Weights, context_size: int | None, projector: Path | None
) -> ModelInfo:
    languages = string_list(weights.path, "general.languages")
    wanted = context_size or DEFAULT_CONTEXT_SIZE
    size = min(wanted, weights.trained_context or wanted)
    sees = projector is not None
    return ModelInfo(
        name, size, languages, controls_decoding=True, takes_penalties=True, sees_images=sees
    )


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
