"""Ollama's messages, in which a call need have no id, and an image is bare base64."""

from typing import NamedTuple

from msgspec import Struct

from oam.core.images import check_count
from oam.core.json import JSON, Place
from oam.server.codecs.fields import BODY, Part, fault, joined, one_part, parse
from oam.server.codecs.history import History
from oam.server.codecs.toolbox import model_name

_ROLES = ("system", "user", "assistant", "tool")


class _Message(Struct):
    role: str
    content: str = ""
    images: list[str] = []
    tool_calls: list[JSON] = []
    tool_name: str = ""
    name: str = ""
    tool_call_id: str = ""


class _Call(Struct):
    function: JSON
    id: str = ""


class _Function(Struct):
    name: str
    arguments: JSON = {}


class _Pending(NamedTuple):
    id: str
    name: str


def with_images(text: str, images: list[str], place: Place) -> list[Part]:
    """`place` is that of the object that holds them."""
    check_count(len(images))
    return [text, *(one_part(_part(data), place.at("images", i)) for i, data in enumerate(images))]


def _part(image: str) -> JSON:
    return {"type": "image", "image_url": image if ":" in image else f"data:;base64,{image}"}


def read_messages(documents: list[JSON], history: History) -> None:
    pending: list[_Pending] = []
    for index, document in enumerate(documents):
        place = BODY.at("messages", index)
        message = parse(document, _Message, place)
        role = message.role.lower()
        if role not in _ROLES:
            raise fault("invalid_value", place.at("role"), f"expected one of {', '.join(_ROLES)}")
        if role == "tool" and pending:
            pending.remove(call := _answered_by(message, pending))
            parts = [{"type": "text", "text": message.content}, *map(_part, message.images)]
            history.result(call.id, place, parts, place)
            continue
        said = with_images(message.content, message.images, place)
        if role == "system":
            history.system(joined(said))
        elif role == "assistant":
            history.close_round()
            history.assistant(joined(said))
            pending = _read_calls(message.tool_calls, index, history)
        else:  # also a result whose call the client has not kept
            history.user(said)


def _read_calls(documents: list[JSON], index: int, history: History) -> list[_Pending]:
    calls = []
    for position, document in enumerate(documents):
        place = BODY.at("messages", index, "tool_calls", position)
        call = parse(document, _Call, place)
        function = parse(call.function, _Function, place.at("function"))
        # The same in each later request, since some templates write it into the prompt.
        call_id = call.id or f"call_{index}_{position}"
        history.call(call_id, model_name(function.name), function.arguments, place)
        calls.append(_Pending(call_id, function.name))
    return calls


def _answered_by(result: _Message, pending: list[_Pending]) -> _Pending:
    """By its id, or else by its tool's name, or else in order."""
    by_id = [call for call in pending if call.id == result.tool_call_id]
    by_name = [call for call in pending if call.name == (result.tool_name or result.name)]
    return (by_id or by_name or pending)[0]
