"""Real tool calls and schema-valid output from a small model on your own machine."""

from importlib import import_module
from typing import TYPE_CHECKING

__version__ = "0.1.0"

if TYPE_CHECKING:
    from oam.api import *  # noqa: F403


def __getattr__(name: str) -> object:
    """The library loads on first use, so that the command line does not wait for it."""
    if name == "__all__" or not name.startswith("_"):
        api = import_module("oam.api")
        if name == "__all__" or name in api.__all__:
            return getattr(api, name)
    raise AttributeError(f"module 'oam' has no attribute {name!r}")
