"""Reads tool definitions: OpenAI's JSON, with an optional `x-oam` block that names a command."""

import os
import shutil
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from oam.core.files import STDIN, read_json, source_name
from oam.core.json import JSON, JSONObject, Place
from oam.core.spelling import check_spelling
from oam.tools.command import Command
from oam.tools.slips import check_definition
from oam.tools.tool import Tool, checked_set

_MAX_TIMEOUT_SECONDS = 10**9


class _Wrapper(Struct):
    type: Literal["function"] = "function"
    function: JSONObject | None = None
    block: JSONObject | None = field(name="x-oam", default=None)


class _Function(Struct):
    name: str
    description: str | None = None
    parameters: JSON = None
    block: JSONObject | None = field(name="x-oam", default=None)


class _Block(Struct, rename="camel"):
    command: str | list[str] | None = None
    timeout: Annotated[float, Meta(gt=0, le=_MAX_TIMEOUT_SECONDS)] | None = None
    cwd: str | None = None
    env: JSONObject | None = None
    max_output_chars: Annotated[int, Meta(gt=0)] | None = None
    confirm: bool | None = None


def load_tools(path: str | Path) -> tuple[Tool, ...]:
    """Read a tools file. Relative paths in it are relative to its folder."""
    folder = Path.cwd() if path == STDIN else Path(path).absolute().parent
    return parse_tools(read_json(path), Place(source_name(path)), folder)


def parse_tools(document: JSON, place: Place, folder: Path | None) -> tuple[Tool, ...]:
    """Read an array of definitions, an object with a `tools` array, or one definition.

    Without a `folder` the document is not trusted to name commands: every tool is external.
    """
    if isinstance(document, dict):
        if "name" in document or "function" in document:
            return (parse_definition(document, place, folder),)
        if "tools" not in document:
            raise place.error('expected an array of tools, or an object with a "tools" array')
        document, place = document["tools"], place.at("tools")
    entries = place.convert(document, list[JSONObject])
    return checked_set(
        parse_definition(entry, place.at(i), folder) for i, entry in enumerate(entries)
    )


def parse_definition(entry: JSONObject, place: Place, folder: Path | None) -> Tool:
    wrapper = place.convert(entry, _Wrapper)
    inner = place if wrapper.function is None else place.at("function")
    body = entry if wrapper.function is None else wrapper.function
    function = inner.convert(body, _Function)
    check_definition(entry, place)
    if folder:
        _check_nothing_is_beside_the_block(entry, place)
        _check_nothing_is_beside_the_block(body, inner)
    block, block_place = (wrapper.block, place) if wrapper.block else (function.block, inner)
    block = block if folder and block else {}
    known = _Block.__struct_encode_fields__
    check_spelling(block, known, block_place.at("x-oam"))
    warnings = [f"unknown x-oam key {key!r}" for key in block if key not in known]
    command = _command(block, block_place.at("x-oam"), folder) if folder and block else None
    return Tool(
        function.name,
        function.description or "",
        function.parameters,
        command,
        confirm=bool(command and command.confirm),
        place=inner,
        warnings=warnings,
    )


def _check_nothing_is_beside_the_block(definition: JSONObject, place: Place) -> None:
    for key in ("command", "confirm"):
        if key in definition:
            raise place.at(key).error('this key belongs inside "x-oam"')


def _command(document: JSONObject, place: Place, folder: Path) -> Command | None:
    block = place.convert(document, _Block)
    if block.command is None:
        if block.confirm:
            raise place.at("confirm").error("it needs a command: an external tool is yours to run")
        return None
    words = [block.command] if isinstance(block.command, str) else block.command
    if not words or not words[0].strip():
        raise place.at("command").error("the command is empty")
    if any("\0" in word for word in words):
        raise place.at("command").error("a command cannot hold a NUL character")

    env = {}
    for name, value in (block.env or {}).items():
        if isinstance(value, bool) or not isinstance(value, str | int | float):
            raise place.at("env", name).error("expected a string or a number")
        if not name or "=" in name or "\0" in f"{name}{value}":
            raise place.at("env", name).error("not a valid environment variable")
        env[name] = str(value)

    cwd = None if block.cwd is None else _resolved(block.cwd, folder)
    if cwd and not os.path.isdir(cwd):  # noqa: PTH112 (Path.is_dir raises for an overlong name)
        raise place.at("cwd").error(f"there is no folder {cwd}")

    if isinstance(block.command, str):
        argv: tuple[str, ...] = ("/bin/sh", "-c", block.command)
    else:
        argv = (_program(words[0], env.get("PATH"), folder, place.at("command", 0)), *words[1:])
    limits = {"timeout_seconds": block.timeout, "max_output_chars": block.max_output_chars}
    given: JSONObject = {name: value for name, value in limits.items() if value}
    return Command(argv, cwd, env, confirm=bool(block.confirm), **given)


def _program(name: str, search_path: str | None, folder: Path, place: Place) -> str:
    if "/" not in name:
        if found := shutil.which(name, path=search_path):
            return _resolved(found, Path.cwd())
        raise place.error(f"the program {name!r} was not found in PATH")
    program = _resolved(name, folder)
    if not os.path.isfile(program):  # noqa: PTH113
        raise place.error(f"the program {program} was not found")
    if not os.access(program, os.X_OK):
        raise place.error(f"the program {program} is not executable; try chmod +x")
    return program


def _resolved(path: str, folder: Path) -> str:
    # Symbolic links stay as they are: a virtual environment's python is one.
    return str(folder / os.path.expanduser(path))  # noqa: PTH111 (Path's raises for an unknown user)
