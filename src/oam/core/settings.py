"""Where `oam` keeps things, and the numbers that the environment may set."""

import os
from pathlib import Path
from typing import Literal

from oam.core.errors import OamError


def config_file() -> Path:
    return _given("OAM_CONFIG") or _home("config") / "config.toml"


def models_folder() -> Path:
    return _given("OAM_MODELS_DIR") or _home("data") / "models"


def profiles_folder() -> Path:
    return state_folder() / "profiles"


def cache_folder() -> Path:
    return _given("OAM_CACHE_DIR") or _home("cache")


def state_folder() -> Path:
    return _given("OAM_STATE_DIR") or _home("state")


def whole_number(variable: str, *, minimum: int) -> int | None:
    """The value of an environment variable, or None if it is unset or empty."""
    text = os.environ.get(variable, "").strip()
    if not text:
        return None
    if not text.isdecimal() or int(text) < minimum:
        raise OamError("usage", f"{variable} must be a whole number from {minimum}, not {text!r}")
    return int(text)


def _given(variable: str) -> Path | None:
    value = os.environ.get(variable)
    return Path(value).expanduser().absolute() if value else None


def _home(kind: Literal["config", "data", "cache", "state"]) -> Path:
    from platformdirs import PlatformDirs

    folder: Path = getattr(PlatformDirs("oam", appauthor=False), f"user_{kind}_path")
    return folder
