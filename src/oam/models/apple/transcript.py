"""Apple's `FoundationModels.Transcript` JSON."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Literal

from msgspec import Struct, field

from oam.core.calls import ToolCall, replayed_arguments
from oam.core.images import Image
from oam.core.json import JSON, JSONObject, Place, dumps, loads
from oam.core.transcript import Answer, Calls, Entry, Foreign, Instructions, Output, Prompt, new_id
from oam.schema.dialect import generation_schema
from oam.tools.tool import Tool

TYPE = "FoundationModels.Transcript"
VERSION = "1.1"
_RESPONSE = "Response"


class _Structure(Struct):
    content: JSON


class _Attachment(Struct):
    data: JSON = ""


class _Segment(Struct):
    type: str
    text: str | None = None
    structure: _Structure | None = None
    attachment: _Attachment | None = None


class _Call(Struct):
    id: str
    name: str
    arguments: str | JSONObject = "{}"


class _Entry(Struct, rename="camel"):
    role: str
    id: str = field(default_factory=new_id)
    contents: list[_Segment] | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = field(name="toolCallID", default=None)
    tool_name: str = ""


class _Body(Struct):
    entries: list[JSONObject]


class _Document(Struct):
    transcript: _Body
    type: Literal["FoundationModels.Transcript"] = "FoundationModels.Transcript"
    version: str | float = 1


def decode(document: JSON, place: Place) -> tuple[Instructions, list[Entry]]:
    parsed = place.convert(document, _Document)
    if str(parsed.version).partition(".")[0] != "1":
        raise place.at("version").error(f"version {parsed.version} is not known; 1 and 1.1 are")
    instructions, entries = Instructions(""), []
    for index, source in enumerate(parsed.transcript.entries):
        here = place.at("transcript", "entries", index)
        entry = here.convert(source, _Entry)
        text = _text(entry, here)
        if entry.role != "instructions":
            entries += _entries(entry, text, source)
        elif index:
            raise here.error("the instructions must be the first entry")
        else:
            instructions = Instructions(text, id=entry.id, source=source)
    return instructions, entries


def _text(entry: _Entry, place: Place) -> str:
    if (
        entry.contents is None
        and entry.tool_calls is None
        and entry.role in ("user", "response", "tool")
    ):
        raise place.error("the entry has no `contents`")
    parts = []
    for index, segment in enumerate(entry.contents or ()):
        if segment.structure:
            parts.append(dumps(segment.structure.content))
        elif segment.text is not None:
            parts.append(segment.text)
        elif segment.type in ("text", "structure"):
            raise place.at("contents", index).error(f"the segment has no `{segment.type}`")
    return "\n".join(parts)


def _prompt(entry: _Entry, text: str, source: JSONObject) -> Prompt:
    attached = [segment.attachment for segment in entry.contents or () if segment.attachment]
    images = []
    for attachment in attached:
        with suppress(ValueError):
            images.append(Image.from_url(str(attachment.data)))
    unreadable = len(attached) - len(images)
    return Prompt(text, None, tuple(images), unreadable, id=entry.id, source=source)


def _entries(entry: _Entry, text: str, source: JSONObject) -> list[Entry]:
    match entry.role:
        case "user":
            return [_prompt(entry, text, source)]
        case "response" if entry.tool_calls:
            calls = tuple(
                ToolCall(c.id, c.name, replayed_arguments(c.arguments)) for c in entry.tool_calls
            )
            return [Calls(calls, id=entry.id, source=source)]
        case "response":
            return [Answer(text, id=entry.id, source=source)]
        case "tool":
            call_id = entry.tool_call_id or entry.id
            return [Output(call_id, entry.tool_name, text, id=entry.id, source=source)]
    return [Foreign(id=entry.id, source=source)]


def encode(
    instructions: Instructions,
    tools: Sequence[Tool],
    entries: Sequence[Entry],
    original: JSONObject,
) -> JSONObject:
    """Fields of `original`, the document that this continues, stay unless they are ours to set."""
    listed = [_encoded(entry) for entry in entries]
    if instructions.source or instructions.text or tools:
        listed.insert(0, _encoded_instructions(instructions, tools))
    body = original.get("transcript", {}) | {"entries": listed}
    return original | {"type": TYPE, "version": VERSION, "transcript": body}


def _encoded_instructions(instructions: Instructions, tools: Sequence[Tool]) -> JSONObject:
    entry = {"id": instructions.id, "role": "instructions"} | (instructions.source or {})
    if "contents" not in entry:
        entry["contents"] = _contents(instructions.text) if instructions.text else []
    if "tools" not in entry and tools:
        entry["tools"] = [tool.described_by(tool.generation_schema) for tool in tools]
    return entry


def _encoded(entry: Entry) -> JSONObject:
    if entry.source is not None:
        return entry.source
    match entry:
        case Prompt(text=text, shape=shape, images=images):
            contents = _contents(text) + [
                {
                    "type": "attachment",
                    "id": new_id(),
                    "attachment": {"type": "image", "data": i.url},
                }
                for i in images
            ]
            fields: JSONObject = {"options": {}, "contextOptions": {}, "contents": contents}
            if shape is not None:
                schema = generation_schema(shape, _RESPONSE)
                named = {"name": schema.get("title", _RESPONSE), "schema": schema}
                fields["responseFormat"] = {"type": "jsonSchema", "jsonSchema": named}
            return {"id": entry.id, "role": "user"} | fields
        case Answer(text=text, structured=structured):
            contents = _contents(text)
            if structured:
                structure = {"source": _RESPONSE, "content": loads(text)}
                contents = [{"type": "structure", "id": new_id(), "structure": structure}]
            return {"id": entry.id, "role": "response", "assets": [], "contents": contents}
        case Calls(calls=calls):
            listed = [{"id": c.id, "name": c.name, "arguments": dumps(c.arguments)} for c in calls]
            return {"id": entry.id, "role": "response", "toolCalls": listed}
        case Output(call_id=call_id, name=name, text=text):
            # Apple's model fails on a tool entry whose id is not its call's.
            ids = {"id": call_id, "role": "tool", "toolCallID": call_id, "toolName": name}
            return ids | {"contents": _contents(text)}
    raise AssertionError("a foreign entry always has a source")


def _contents(text: str) -> list[JSONObject]:
    return [{"type": "text", "id": new_id(), "text": text}]
