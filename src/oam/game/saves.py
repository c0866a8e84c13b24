"""An NPC as JSON. Saves of every released version must keep opening."""

from collections.abc import Sequence
from typing import Literal

import msgspec
from msgspec import Struct

from oam.core.json import JSON, JSONObject, Place, dumps
from oam.core.transcript import Entry, Instructions, complete_turns
from oam.core.turn import CHOICES
from oam.game.memory import Memory
from oam.game.options import NPCOptions, memory_tool_names
from oam.game.paths import WorldError
from oam.game.persona import Persona
from oam.models.apple import transcript as apple_transcript

_THRESHOLD = "secretsUnlockAtRelationship"


class _Save(Struct):
    version: Literal[1]
    persona: JSONObject
    memory: JSONObject
    transcript: JSONObject


def encode(
    persona: Persona,
    memory: Memory,
    options: NPCOptions,
    instructions: str,
    history: Sequence[Entry],
) -> JSONObject:
    return {
        "version": 1,
        "persona": as_json(persona),
        "memory": as_json(memory),
        "transcript": apple_transcript.encode(Instructions(instructions), (), history, {}),
        "options": options_json(options),
    }


def decode(state: JSON, place: Place) -> tuple[Persona, Memory, tuple[Entry, ...]]:
    save = place.read(state, _Save)
    _, entries = apple_transcript.decode(save.transcript, place.at("transcript"))
    persona = place.at("persona").read(save.persona, Persona)
    return persona, place.at("memory").read(save.memory, Memory), tuple(complete_turns(entries))


def as_json(value: Struct) -> JSONObject:
    """Without the members that have no value."""
    members = msgspec.json.decode(dumps(value))
    return {key: member for key, member in members.items() if member is not None}


def options_json(options: NPCOptions) -> JSONObject:
    choice = options.tool_choice
    return as_json(options) | {
        "toolChoice": choice if choice in CHOICES else {"tool": choice},
        _THRESHOLD: options.secrets_unlock_at_relationship,
    }


def read_options(document: JSON, place: Place) -> NPCOptions:
    given = place.convert({} if document is None else document, JSONObject)
    given = {key: value for key, value in given.items() if value is not None or key == _THRESHOLD}
    if "toolChoice" in given:
        given["toolChoice"] = read_choice(given["toolChoice"], place.at("toolChoice"))
    given["memoryTools"] = memory_tool_names(given.get("memoryTools", []))
    try:
        return place.convert(given, NPCOptions)
    except WorldError as error:
        raise place.error(error.message) from None


def read_choice(value: JSON, place: Place) -> str:
    """One of `CHOICES`, or the name in `{"tool": …}` or `{"function": {"name": …}}`."""
    if isinstance(value, dict):
        function = value.get("function")
        name = function.get("name") if isinstance(function, dict) else value.get("tool")
        if isinstance(name, str) and name and name not in CHOICES:
            return name
    elif isinstance(value, str) and value in CHOICES:
        return value
    raise place.error(f'expected {", ".join(CHOICES)} or {{"tool": name}}')
