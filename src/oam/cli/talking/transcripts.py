"""The command line's transcript files: the user's own, and temporary ones for a paused turn."""

import copy
import os
import time
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from oam.cli.talking.private_state import PrivateState, recall, sealed
from oam.core.errors import OamError
from oam.core.files import private_folder, read_saved, source_name
from oam.core.json import JSONObject, Place
from oam.core.settings import state_folder
from oam.models.model import ModelInfo
from oam.tools.command import Command
from oam.tools.tool import Tool
from oam.wire.conversation import Conversation, decode, encode, write_document

EXPIRY_DAYS = 30


def load(path: str) -> tuple[Conversation, PrivateState]:
    """The conversation, with its commands back if it is the user's own."""
    conversation = decode(read_saved(path), Place(source_name(path)))
    state = recall(conversation.original)
    tools = [copy.copy(tool) for tool in conversation.tools]
    for tool in tools:
        if command := state.commands.get(tool.name):
            tool.run, tool.risk = command, "destructive" if command.confirm else "none"
    return replace(conversation, tools=tuple(tools)), state


def disarmed(conversation: Conversation) -> list[Tool]:
    """The tools that ran as commands when the file was saved, and are external now."""
    extras = conversation.original.get("oam", {})
    names = extras.get("commandTools")
    names = list(names) if isinstance(names, list) else []
    for definition in extras.get("tools") or ():
        function: JSONObject = definition.get("function") or definition
        if "command" in (definition.get("x-oam") or function.get("x-oam") or ()):
            names.append(function["name"])
    return [tool for tool in conversation.tools if tool.name in names and not tool.run]


def check_writable(path: str) -> None:
    """Fail before the turn, not after its tools have run."""
    target = Path(path).resolve()
    folder = next(parent for parent in target.parents or [target] if parent.exists())
    if target.exists() and not target.is_file():
        raise OamError("io_error", f"{path}: cannot be written: it is not a regular file")
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise OamError("io_error", f"{path}: cannot be written: {folder} is not a writable folder")


def save(conversation: Conversation, path: Path, model: ModelInfo, state: PrivateState) -> None:
    commands = {t.name: t.run for t in conversation.tools if isinstance(t.run, Command)}
    write_document(sealed(encode(conversation, model), replace(state, commands=commands)), path)


def temporary_path(resumed: str | None) -> Path:
    """One file serves a turn through all its pauses."""
    folder = private_folder(private_folder(state_folder()) / "paused")
    for old in folder.iterdir():
        with suppress(OSError):
            if old.stat().st_mtime < time.time() - EXPIRY_DAYS * 86_400:
                old.unlink()
    if resumed and Path(resumed).resolve().parent == folder.resolve():
        return folder / Path(resumed).resolve().name
    while (path := folder / f"oam-{os.urandom(4).hex()}.json").exists():
        pass
    return path
