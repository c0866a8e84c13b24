"""A step as the transcript and the prompt that the SDK is handed."""

from collections.abc import Sequence

from msgspec.structs import replace

from oam.core.json import JSON, JSONObject
from oam.core.transcript import Answer, Entry, Foreign, Instructions, Prompt
from oam.models.apple import transcript as apple_transcript
from oam.models.apple.lowering import Lowered
from oam.schema.dialect import type_name
from oam.tools.tool import Tool


def sdk_transcript(
    instructions: str, tools: Sequence[Tool], entries: Sequence[Entry]
) -> JSONObject:
    """Written afresh, with nothing that the SDK's release may not know."""
    listed = [
        tool.described_by(
            Lowered(tool.parameters.shape).dialect(f"{type_name(tool.name)}Arguments")
        )
        for tool in tools
    ]
    first = Instructions(instructions, source={"tools": listed} if listed else None)
    plain = [_plain(entry) for entry in entries if not isinstance(entry, Foreign)]
    document = apple_transcript.encode(first, (), plain, {})
    if not any(isinstance(entry, Prompt) and entry.images for entry in plain):
        document["version"] = 1
        for entry in document["transcript"]["entries"]:
            entry.pop("contextOptions", None)
    cleaned: JSONObject = without_nul(document)
    return cleaned


def without_nul(value: JSON) -> JSON:
    """A NUL would cut a C string short."""
    if isinstance(value, dict):
        return {key: without_nul(member) for key, member in value.items()}
    if isinstance(value, list):
        return [*map(without_nul, value)]
    return value.replace("\0", " ") if isinstance(value, str) else value


def _plain(entry: Entry) -> Entry:
    if isinstance(entry, Prompt):
        return replace(entry, shape=None, source=None)
    if isinstance(entry, Answer):
        return replace(entry, structured=False, source=None)
    return replace(entry, source=None)
