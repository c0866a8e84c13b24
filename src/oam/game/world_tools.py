"""The tools by which a character reads and changes the parts of a world that are open to it."""

import re
from collections.abc import Sequence
from contextlib import suppress
from itertools import islice

from msgspec import UNSET

from oam.core.calls import ToolCall, ToolOutput
from oam.core.json import JSON, JSONObject, dumps, loads
from oam.game.paths import Path, WorldError, dotted, found, is_within, list_index, parse_path
from oam.game.world import WorldState, shortened
from oam.schema.shape import closed_object
from oam.tools.tool import Tool

MAX_OUTPUT_CHARS = 1500
_PREVIEW_CHARS = 60
_NAMED_KEYS = 20
_SHOWN_CHARS = 300
_NUMBER = re.compile(r"[+-]?(\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?([eE][+-]?\d+)?", re.ASCII)
_TRUTHS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def world_tools(world: WorldState, readable: Sequence[str], writable: Sequence[str]) -> list[Tool]:
    open_to_read, open_to_write = [*map(parse_path, readable)], [*map(parse_path, writable)]

    async def read(call: ToolCall) -> ToolOutput:
        visible = _only(world.view, open_to_read)
        try:
            path = _resolved(visible, parse_path(call.arguments["path"]))
        except WorldError as error:
            return ToolOutput.error(f"{error}. {_keys_near(visible, ())}")
        if (value := found(visible, path)) is UNSET:
            problem = f"there is nothing to read at {dotted(path)!r}"
            return ToolOutput.error(f"{problem}. {_keys_near(visible, path)}")
        return ToolOutput(_previewed(value))

    async def update(call: ToolCall) -> ToolOutput:
        try:
            path = _writable(world.view, call.arguments["path"], open_to_write)
            value = _converted(call.arguments["value"], found(world.view, path), dotted(path))
            world.put(path, value)
        except WorldError as error:
            return ToolOutput.error(str(error))
        return ToolOutput({"path": dotted(path), "value": value})

    def path_under(prefixes: Sequence[Path]) -> JSONObject:
        where = "; empty for everything" if () in prefixes else f" under {_listed(prefixes)}"
        keys = world.view if () in prefixes else ()
        starts = f". It starts with {', '.join(islice(keys, _NAMED_KEYS))}" if keys else ""
        return {"type": "string", "description": f"Dotted path{where}{starts}"}

    reading = closed_object({"path": path_under(open_to_read)})
    value = {"type": "string", "description": "The new value"}
    writing = closed_object({"path": path_under(open_to_write), "value": value})
    return [
        *[Tool("read_world_state", "Look up a fact of the game world.", reading, read)]
        * bool(readable),
        *[Tool("update_world_state", "Change a fact of the game world.", writing, update)]
        * bool(writable),
    ]


def _only(value: JSON, prefixes: Sequence[Path]) -> JSON:
    """The parts under the prefixes. A list that is open only in part becomes an object."""
    if () in prefixes:
        return value
    parts = {}
    for step in dict.fromkeys(prefix[0] for prefix in prefixes):
        below = [prefix[1:] for prefix in prefixes if prefix[0] == step]
        part = _only(member, below) if (member := found(value, (step,))) is not UNSET else UNSET
        if part is not UNSET and (part or () in below):
            parts[step] = part
    return parts


def _resolved(value: JSON, path: Path) -> Path:
    """With each key in the case that the world has it in."""
    steps = []
    for step in path:
        if isinstance(value, dict) and step not in value:
            step = next((key for key in value if key.casefold() == step.casefold()), step)
        steps.append(step)
        value = found(value, (step,))
    return tuple(steps)


def _writable(state: JSONObject, text: str, prefixes: Sequence[Path]) -> Path:
    path = parse_path(text)
    folded = tuple(map(str.casefold, path))
    alike = [p for p in prefixes if is_within(folded, tuple(map(str.casefold, p)))]
    if not (alike and path):
        raise WorldError(text, f"it cannot be changed; these can: {_listed(prefixes)}")
    prefix = next((p for p in alike if is_within(path, p)), alike[0])
    return prefix + _resolved(found(state, prefix), path[len(prefix) :])


def _converted(text: str, stored: JSON, path: str) -> JSON:
    """To the type that is stored there."""
    if isinstance(stored, str):
        return text
    if isinstance(stored, bool):
        if (truth := _TRUTHS.get(text.strip().lower())) is None:
            raise WorldError(path, f"it takes true or false, not {text!r}")
        return truth
    if isinstance(stored, int | float):
        with suppress(ValueError):
            if _NUMBER.fullmatch(digits := text.strip()):
                digits = digits.replace(",", "")
                number = (
                    int(digits) if list_index(digits.lstrip("+-")) is not None else float(digits)
                )
                return int(number) if isinstance(stored, int) and number % 1 == 0 else number
        raise WorldError(path, f"it takes a plain number such as 12 or 1.5, not {text!r}")
    value: JSON = text
    with suppress(ValueError):
        value = loads(text)
    if isinstance(stored, dict | list) and type(value) is not type(stored):
        kind = "list" if isinstance(stored, list) else "object"
        raise WorldError(path, f"it takes a JSON {kind}, not {text!r}")
    return value


def _keys_near(visible: JSON, path: Path) -> str:
    while found(visible, path) is UNSET:
        path = path[:-1]
    value, where = found(visible, path), repr(dotted(path)) if path else "The world"
    if len(whole := dumps(value)) <= _SHOWN_CHARS:  # that saves the model another guess
        return f"{where} holds {whole}"
    if isinstance(value, dict):
        return f"{where} has these keys: {', '.join(islice(value, _NAMED_KEYS)) or 'none'}"
    if isinstance(value, list):
        return f"{where} is a list of {len(value)}, counted from 0"
    return f"{where} is a single value"


def _listed(prefixes: Sequence[Path]) -> str:
    return ", ".join(dotted(prefix) or "any key" for prefix in prefixes)


def _previewed(value: JSON) -> JSON:
    if isinstance(value, str):
        return shortened(value, MAX_OUTPUT_CHARS)
    if len(dumps(value)) <= MAX_OUTPUT_CHARS or not isinstance(value, dict | list):
        return value
    room = MAX_OUTPUT_CHARS - 2 * _PREVIEW_CHARS
    kept = []
    for item in value if isinstance(value, list) else ((k, _glimpse(v)) for k, v in value.items()):
        if (room := room - len(dumps(item)) - 1) < 0:
            break
        kept.append(item)
    note = f"Too large: {len(kept)} of {len(value)} are shown. Read a longer path for more."
    return ({"items": kept} if isinstance(value, list) else dict(kept)) | {"_note": note}


def _glimpse(value: JSON) -> JSON:
    text = value if isinstance(value, str) else dumps(value)
    return value if len(text) <= _PREVIEW_CHARS else shortened(text, _PREVIEW_CHARS)
