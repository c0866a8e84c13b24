"""A transcript on the command line: the conversation, and the link to its private state."""

import copy

from msgspec.structs import replace

from oam.cli.talking.private_state import PrivateState, recall, sealed
from oam.core.files import read_saved, source_name
from oam.core.json import JSONObject, Place
from oam.models.model import ModelInfo
from oam.tools.command import Command
from oam.tools.tool import Tool
from oam.wire.conversation import Conversation, decode, encode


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


def document_of(conversation: Conversation, model: ModelInfo, state: PrivateState) -> JSONObject:
    """Stores its commands, and points at them."""
    commands = {t.name: t.run for t in conversation.tools if isinstance(t.run, Command)}
    return sealed(encode(conversation, model), replace(state, commands=commands))
