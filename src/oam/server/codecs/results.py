"""A tool's result as a client sends it.

It comes back with every later request, so a part that was refused would end the conversation.
"""

from msgspec import Struct

from oam.core.json import JSON, Place, dumps
from oam.server.codecs.fields import Part, Typed, one_part, parse, parts_of
from oam.server.errors import ApiError

_UNREADABLE = ("unsupported_parameter", "unsupported_image_url", "invalid_image")


class _ToolReference(Struct):
    tool_name: str


def result_parts(content: JSON, place: Place, warnings: list[str]) -> list[Part]:
    """A part that no model can be shown becomes a note, and adds to `warnings`."""

    def read(document: JSON, at: Place) -> Part:
        kind = parse(document, Typed, at).type
        if kind == "tool_reference":
            return f"(The tool {parse(document, _ToolReference, at).tool_name} can be called.)"
        if kind == "search_result":
            return dumps({key: document.get(key) for key in ("title", "source", "content")})
        try:
            return one_part(document, at)
        except ApiError as error:
            if error.code not in _UNREADABLE:
                raise
            warnings.append(f"{error.message}; the model gets a note in its place")
            return f"(A part of the type {kind} stands here, and cannot be shown.)"

    return parts_of(content, place, read)
