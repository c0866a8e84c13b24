"""A table of the config file, as the defaults of a command's flags."""

import os
from typing import Any

import click

from oam.core.config import beside_config
from oam.core.json import JSON, JSONObject, Place
from oam.core.settings import config_file
from oam.core.spelling import check_keys

_PATHS = ("FILE", "PATH")


def flag_defaults(command: click.Command, table: JSONObject) -> dict[str, Any]:
    """For click's `default_map`. A key is a flag's long name, without its two dashes."""
    place = Place(str(config_file())).at(str(command.name))
    options = {
        flag.removeprefix("--"): option
        for option in command.params
        for flag in option.opts
        if isinstance(option, click.Option) and flag.startswith("--")
    }
    check_keys(table, options, place)
    defaults: dict[str, Any] = {}
    for key, value in table.items():
        option, at = options[key], place.at(key)
        if option.name in defaults:
            raise at.error("this flag is set twice, under its two names")
        if not option.multiple:
            defaults[str(option.name)] = _checked(option, value, at)
        elif isinstance(value, list):
            defaults[str(option.name)] = [
                _checked(option, v, at.at(i)) for i, v in enumerate(value)
            ]
        else:
            defaults[str(option.name)] = [_checked(option, value, at)]
    if os.environ.get("OAM_MODEL"):  # click lets the other variables win by itself
        defaults.pop("model", None)
    return defaults


def _checked(option: click.Option, value: JSON, place: Place) -> str | bool:
    """As it would be typed."""
    if option.is_flag:
        if not isinstance(value, bool):
            raise place.error("expected true or false")
        return value
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise place.error("expected one value, as it would follow the flag")
    text = str(value)
    try:
        option.type.convert(text, None, None)
    except click.BadParameter as error:
        raise place.error(error.message) from None
    if option.metavar in _PATHS:
        return str(config_file().parent / os.path.expanduser(text))  # noqa: PTH111
    return beside_config(text) if option.name == "model" else text
