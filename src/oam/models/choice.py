"""From `--model`, `OAM_MODEL`, the config file and `OAM_SCRIPT` to a model."""

import os
import re
import sys
from importlib.util import find_spec

from oam.core.config import config, unaliased, warm_seconds
from oam.core.errors import OamError
from oam.core.files import read_json
from oam.core.json import well_formed
from oam.core.notices import tell
from oam.models.model import Model, ModelInfo, Unavailable
from oam.models.pool import ModelFile, pool
from oam.models.scripted import ScriptedModel

APPLE = "apple"
_INSTALL = "Install oam with its `apple` extra; that needs macOS 26 and Xcode 26.4, or later."


def model_name(name: str | os.PathLike[str] | None = None) -> str:
    return unaliased(os.fspath(name or os.environ.get("OAM_MODEL") or config().model or "system"))


def shown_name(name: str | None) -> str:
    """Without the parts of a URL that may hold a secret."""
    name = well_formed(model_name(name))
    return re.sub(r"(?<=//)[^/]*@|\?[^#]*", "", name) if _is_url(name) else name


def is_remote(name: str | None) -> bool:
    return _is_url(model_name(name))


def is_local(name: str | None) -> bool:
    """Whether it means a model on disk, which the pool can lend, and no other kind."""
    name = model_name(name)
    if os.environ.get("OAM_SCRIPT") or _is_url(name):
        return False
    return _apple(name, None, permissive=False) is None


def is_a_file(name: str) -> bool:
    return name != APPLE and not _is_url(name)


def local_model_name(name: str | os.PathLike[str] | None) -> str:
    name = model_name(name)
    if not is_a_file(name):
        raise OamError("usage", "Apple's model and a server's are not files that oam keeps")
    return name


def open_model(
    name: str | os.PathLike[str] | None = None,
    *,
    context_size: int | None = None,
    permissive: bool = False,
) -> Model:
    """Load a model, downloading it first if need be. Blocks until it is ready.

    A local model is loaded once and shared, until all who opened it have closed it. `permissive`
    loosens the guardrails of Apple's model.
    """
    if context_size is not None and context_size < 1:
        raise OamError("usage", f"the context size must be positive, not {context_size}")
    model = scripted_model(context_size) or _opened(model_name(name), context_size, permissive)
    return _with_window_told(model, context_size)


def open_warm_model(
    name: str | None = None, *, context_size: int | None = None, permissive: bool = False
) -> Model:
    """As `open_model`, but a local model runs in the warm process, if the user wants one."""
    if (seconds := warm_seconds()) and is_local(name):
        from oam.models.warm.messages import Open
        from oam.models.warm.model import WarmModel
        from oam.store.locate import obtain

        request = Open(*obtain(model_name(name)), context_size, seconds)
        try:
            return _with_window_told(WarmModel(request), context_size)
        except OSError as error:
            tell(f"the warm process cannot be used, so the model is loaded here: {error}")
    return open_model(name, context_size=context_size, permissive=permissive)


def _with_window_told(model: Model, context_size: int | None) -> Model:
    if context_size and model.info.context_size < context_size:
        tell(
            f"the context size is {model.info.context_size} tokens, not {context_size}: that is"
            f" the most that {model.info.name} takes"
        )
    return model


def _opened(name: str, context_size: int | None, permissive: bool) -> Model:
    if _is_url(name):
        return _upstream(name, context_size, may_load=True)
    if apple := _apple(name, context_size, permissive):
        if isinstance(apple, Unavailable):
            raise OamError("model_unavailable", apple.message)
        return apple
    from oam.store.locate import obtain

    return pool.open(ModelFile(*obtain(name)), context_size)


def availability(
    name: str | None = None, context_size: int | None = None
) -> ModelInfo | Unavailable:
    """Loads no weights, and touches no network but a server that `name` points at."""
    if scripted := scripted_model(context_size):
        return scripted.info
    name = model_name(name)
    if apple := _apple(name, context_size, permissive=False):
        return apple if isinstance(apple, Unavailable) else apple.info
    from oam.store.locate import not_on_disk, on_disk

    try:
        if _is_url(name):
            return _upstream(name, context_size, may_load=False).info
        if not (found := on_disk(name)):
            return Unavailable("model_not_ready", not_on_disk(name))
        from oam.models.local.loader import describe

        return describe(*found, context_size)
    except OamError as error:
        return Unavailable("unknown", error.message)


def scripted_model(context_size: int | None) -> ScriptedModel | None:
    if path := os.environ.get("OAM_SCRIPT"):
        return ScriptedModel(read_json(path), context_size=context_size, source=path)
    return None


def _is_url(name: str) -> bool:
    return name.lower().startswith(("http://", "https://"))


def _upstream(url: str, context_size: int | None, *, may_load: bool) -> Model:
    from oam.models.upstream.address import Address
    from oam.models.upstream.model import UpstreamModel
    from oam.models.upstream.profile import ask_server

    address = Address(url)
    return UpstreamModel(address, ask_server(address, may_load=may_load), context_size)


def _apple(name: str, context_size: int | None, permissive: bool) -> Model | Unavailable | None:
    """None if `name` is not Apple's model, or `system` has to mean the local default."""
    if name not in (APPLE, "system"):
        return None
    found: Model | Unavailable
    if find_spec("apple_fm_sdk"):
        try:
            from oam.models.apple.model import open_apple

            found = open_apple(context_size, permissive=permissive)
        except (ImportError, OSError) as error:
            found = Unavailable("unknown", f"Apple's SDK does not load ({error}). {_INSTALL}")
    elif sys.platform == "darwin":
        found = Unavailable("unknown", f"Apple's SDK is not installed. {_INSTALL}")
    else:
        found = Unavailable("device_not_eligible", "Apple's model runs only on a Mac")
    return None if name != APPLE and isinstance(found, Unavailable) else found
