import os
import signal
from contextlib import ExitStack

import pytest
from hypothesis import settings
from support import downloads
from support.bridge import playing
from support.command import Oam
from support.server import serving

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# A background job ignores these, and the commands that tests interrupt would inherit that.
for number in (signal.SIGINT, signal.SIGHUP):
    if signal.getsignal(number) == signal.SIG_IGN:
        signal.signal(number, lambda *_: None)


@pytest.fixture(scope="session", autouse=True)
def own_folders(tmp_path_factory):
    """No test reads or writes the user's own models, config, cache or state."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith(("OAM_", "APFEL_"))]:
            patch.delenv(name)
        patch.setenv("OAM_MODELS_DIR", str(downloads.FOLDER / "models"))
        patch.setenv("OAM_CACHE_DIR", str(home / "cache"))
        patch.setenv("OAM_STATE_DIR", str(home / "state"))
        patch.setenv("OAM_CONFIG", os.devnull)
        if "PYTEST_XDIST_WORKER" in os.environ:  # each has a core to itself, and no more
            patch.setenv("OAM_THREADS", "1")
        for name in ("OLLAMA_MODELS", "LMSTUDIO_HOME", "HF_HUB_CACHE"):
            patch.setenv(name, str(home / name))
        yield


@pytest.fixture
def oam(tmp_path):
    return Oam(tmp_path)


@pytest.fixture
def apfel(tmp_path):
    return Oam(tmp_path, "apfel")


@pytest.fixture
def game(oam):
    with playing(oam, script=[]) as game:
        yield game


@pytest.fixture(scope="session")
def smol_path(own_folders):
    return downloads.smol_path()


@pytest.fixture(scope="session")
def smol(smol_path):
    from oam import open_model

    model = open_model(downloads.SMOL)
    yield model
    model.close()


@pytest.fixture
def serve():
    with ExitStack() as stack:
        yield lambda model, **options: stack.enter_context(serving(model, **options))


@pytest.fixture(scope="module")
def echo():
    """A server whose model repeats the prompt and the tool results."""
    with serving({"fallback": {"template": "{prompt}{toolOutputs}"}}) as served:
        yield served
