"""The user's config file. Flags and variables win over it."""

import functools
import os
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, Struct, field
from msgspec.structs import replace

from oam.core.errors import OamError
from oam.core.files import read_text
from oam.core.json import JSONObject, Place
from oam.core.settings import config_file, whole_number
from oam.core.spelling import check_keys

_Name = Annotated[str, Meta(min_length=1)]
_RESERVED_NAMES = ("system", "apple")


class Config(Struct, frozen=True):
    model: _Name | None = None
    warm: bool = False
    warm_seconds: Annotated[int, Meta(ge=1)] = field(default=300, name="warm-seconds")
    aliases: dict[str, Any] = field(default_factory=dict)
    """Once it is read, each leads straight to a model."""
    mcp_servers: JSONObject = field(default_factory=dict, name="mcpServers")
    serve: JSONObject = field(default_factory=dict)
    """Flags of `oam serve`, unchecked."""


def config() -> Config:
    """A process reads it once."""
    return _read(config_file(), bool(os.environ.get("OAM_CONFIG")))


def unaliased(name: str) -> str:
    return str(config().aliases.get(name, name))


def warm_seconds() -> int | None:
    """How long the warm process stays once it is idle. None if it is not to be used."""
    given = os.environ.get("OAM_WARM", "").strip().lower()
    if given not in ("", "0", "1", "false", "true"):
        raise OamError("usage", f"OAM_WARM must be 1 or 0, not {given!r}")
    if not (given in ("1", "true") if given else config().warm):
        return None
    return whole_number("OAM_WARM_SECONDS", minimum=1) or config().warm_seconds


def beside_config(name: str) -> str:
    """A model's name, or the whole path if it is a file or folder next to the config file."""
    path = os.path.join(config_file().parent, name)  # noqa: PTH118
    return path if os.path.exists(path) else name  # noqa: PTH110 (Path's raises for a long name)


@functools.cache
def _read(path: Path, must_exist: bool) -> Config:
    if not (must_exist or os.path.exists(path)):  # noqa: PTH110 (Path's raises without access)
        return Config()
    import tomllib

    try:
        document = tomllib.loads(read_text(path))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise OamError("invalid_input", f"{path}: not valid TOML: {error}") from None
    place = Place(str(path))
    check_keys(document, Config.__struct_encode_fields__, place)
    given = place.convert(document, Config)
    aliases = _flattened(given.aliases, place.at("aliases"))
    model = given.model and (given.model if given.model in aliases else beside_config(given.model))
    return replace(given, model=model, aliases=aliases)


def _flattened(aliases: JSONObject, place: Place) -> dict[str, str]:
    for alias, target in aliases.items():
        if alias in _RESERVED_NAMES:
            raise place.at(alias).error('this name is taken; `model = "…"` sets the default model')
        if isinstance(target, dict):
            raise place.at(alias).error("expected a model; put a name that has a dot in quotes")
        if not (isinstance(target, str) and target):
            raise place.at(alias).error("expected a model's name, in quotes")
    flat = {}
    for alias, target in aliases.items():
        seen = {alias}
        while target in aliases:
            if target in seen:
                raise place.at(alias).error("this alias leads in a circle")
            seen.add(target)
            target = aliases[target]
        flat[alias] = beside_config(target)
    return flat
