"""`--messages`: an array of OpenAI messages, or the body of a whole request."""

from typing import TYPE_CHECKING, cast

from msgspec.structs import asdict

from oam.agent.options import OptionChanges
from oam.core.errors import OamError
from oam.core.files import read_json, source_name
from oam.core.turn import Options

if TYPE_CHECKING:
    from oam.server.exchange import Chat


def read_request(path: str) -> Chat:
    from oam.server.codecs.chat import ChatCodec
    from oam.server.errors import ApiError, api_error

    document = read_json(path)
    try:
        chat = ChatCodec(document if isinstance(document, dict) else {"messages": document}).chat
    except (ApiError, OamError) as error:
        problem = (api_error(error) if isinstance(error, OamError) else error).message
        raise OamError("invalid_input", f"{source_name(path)}: {problem}") from None
    if chat.choices > 1:
        raise OamError("invalid_input", f"{source_name(path)}: 'n': only one reply can be printed")
    return chat


def with_flags(request: Options, flags: OptionChanges) -> OptionChanges:
    """What the request sets, unless a flag says otherwise."""
    defaults = asdict(Options())
    given = {name: value for name, value in asdict(request).items() if value != defaults[name]}
    if "tool_choice" in flags:
        given |= {"enabled_tools": None, "forced_tools": None}
    return cast(OptionChanges, given | flags)
