"""Reading a request's fields: null means absent, and a fault names its place."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Annotated, Any, get_args

from msgspec import Meta, Struct

from oam.agent.trimming import ContextPolicy
from oam.core.images import Image, check_count
from oam.core.json import JSON, JSONObject, Place, json_path
from oam.core.strategy import Strategy
from oam.core.thinking import EFFORTS
from oam.core.transcript import Entry
from oam.core.turn import Options, Positive
from oam.schema.schema import Schema
from oam.schema.shape import ANY_OBJECT
from oam.server.errors import ApiError, bad_field
from oam.server.exchange import DEFAULT_MODEL, Chat
from oam.server.settings import MAX_STOPS

if TYPE_CHECKING:
    from oam.server.codecs.history import History
    from oam.server.codecs.toolbox import Toolbox

BODY = Place("request")
Stops = str | Annotated[list[str], Meta(max_length=MAX_STOPS)]

_TEXT_PARTS = ("text", "input_text", "output_text", "refusal")
THOUGHT_PARTS = ("thinking", "redacted_thinking", "reasoning")
"""A model does not read its earlier thoughts again."""
_IMAGE_PARTS = ("image_url", "input_image", "image")


def parse[T](value: JSON, shape: type[T], place: Place) -> T:
    return place.read(value, shape)


def fault(code: str, place: Place, problem: str) -> ApiError:
    return bad_field(code, json_path(place.path), problem)


class Base(Struct, kw_only=True):
    """The fields that every API has."""

    model: str = DEFAULT_MODEL
    stream: bool = False
    x_context_strategy: str | None = None
    x_context_max_turns: Positive | None = None
    x_context_output_reserve: Positive | None = None

    def assembled(
        self,
        history: History,
        entries: list[Entry],
        toolbox: Toolbox,
        schema: Schema[Any] | None,
        options: Options,
    ) -> Chat:
        return Chat(
            model=self.model,
            instructions=history.instructions,
            entries=entries,
            first_image=history.first_image,
            without_sight=history.without_sight,
            prefill=history.prefill,
            tools=toolbox.tools,
            options=options,
            schema=schema,
            stream=self.stream,
            context=self._context(),
            warnings=(*history.warnings, *toolbox.warnings, *(schema.warnings if schema else ())),
        )

    def _context(self) -> ContextPolicy | None:
        strategy, strategies = self.x_context_strategy, get_args(Strategy)
        if strategy is not None and strategy not in strategies:
            problem = f"{strategy!r} is not one of {', '.join(strategies)}"
            raise bad_field("invalid_value", "x_context_strategy", problem)
        fields = {
            "strategy": strategy,
            "max_messages": self.x_context_max_turns,
            "reserved_tokens": self.x_context_output_reserve,
        }
        given: JSONObject = {name: value for name, value in fields.items() if value is not None}
        return ContextPolicy(**given) if given else None


class Common(Base, kw_only=True):
    """Those that OpenAI's and Anthropic's APIs spell alike."""

    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    tools: list[JSON] = []
    tool_choice: JSON = "auto"

    def chat(
        self,
        history: History,
        entries: list[Entry],
        toolbox: Toolbox,
        schema: Schema[Any] | None,
        **more: Any,
    ) -> Chat:
        options = Options(temperature=self.temperature, top_p=self.top_p, **more)
        return self.assembled(history, entries, toolbox, schema, options)


def stop_strings(given: Stops) -> tuple[str, ...]:
    return tuple(filter(None, [given] if isinstance(given, str) else given))


def texts_of(given: JSON, place: Place, *, most: int) -> list[str]:
    """One string, or an array of them."""
    texts = given if isinstance(given, list) else [given]
    if len(texts) > most and isinstance(texts[0], str):
        raise fault("invalid_value", place, f"there are more than {most} texts")
    if not all(isinstance(text, str) for text in texts):
        problem = (
            "expected a string or an array of strings. Token ids are not taken;"
            " in LangChain's OpenAIEmbeddings, set check_embedding_ctx_length=False"
        )
        raise fault("invalid_type", place, problem)
    return texts


def token_limit(value: int | None, name: str) -> int | None:
    """-1 is how some clients ask for the rest of the window."""
    if value is not None and value < 1 and value != -1:
        raise bad_field("invalid_value", name, "it must be positive")
    return None if value == -1 else value


def effort_budget(effort: JSON, place: Place) -> int | None:
    """The tokens that a level of reasoning effort stands for."""
    if effort is None:
        return None
    if parse(effort, str, place) not in EFFORTS:
        raise fault("invalid_value", place, f"expected one of {', '.join(EFFORTS)}")
    return EFFORTS[effort]


class Typed(Struct):
    type: str


class _Part(Struct):
    type: str
    text: str | None = None
    refusal: str | None = None
    image_url: JSON = None
    source: JSONObject = {}


class Attached(Struct, frozen=True):
    image: Image
    place: Place


Part = str | Attached


def parts_of(
    content: JSON, place: Place, read: Callable[[JSON, Place], Part | None] | None = None
) -> list[Part]:
    """A string, or an array of parts. No URL is fetched. `read` gives None for a part to skip."""
    if isinstance(content, str | None):
        return [content or ""]
    if not isinstance(content, list):
        raise fault("invalid_type", place, "expected a string or an array of parts")
    check_count(sum(isinstance(p, dict) and p.get("type") in _IMAGE_PARTS for p in content))
    parts = ((read or one_part)(part, place.at(index)) for index, part in enumerate(content))
    return [part for part in parts if part is not None]


def text_of(content: JSON, place: Place) -> str:
    return joined(parts_of(content, place))


def joined(parts: Sequence[Part]) -> str:
    texts = []
    for part in parts:
        if isinstance(part, Attached):
            raise fault("invalid_image", part.place, "an image needs a user or tool message")
        texts.append(part)
    return "\n".join(texts)


def one_part(document: JSON, place: Place) -> Part:
    part = parse(document, _Part, place)
    if part.type in _TEXT_PARTS:
        if (text := part.refusal if part.type == "refusal" else part.text) is None:
            raise fault("missing_required_parameter", place.at("text"), "it is required")
        return text
    if part.type == "document" and part.source.get("type") == "text":
        return str(part.source.get("data", ""))
    if part.type not in _IMAGE_PARTS:
        raise fault(
            "unsupported_parameter", place.at("type"), f"{part.type!r} parts are not supported"
        )
    url = part.image_url.get("url") if isinstance(part.image_url, dict) else part.image_url
    if part.source.get("type") == "url" or (isinstance(url, str) and not url.startswith("data:")):
        raise fault("unsupported_image_url", place, "an image must be a data: URL; none is fetched")
    try:
        return Attached(
            Image.from_url(str(url or f"data:;base64,{part.source.get('data')}")), place
        )
    except ValueError as error:
        raise fault("invalid_image", place, str(error)) from None


class _Format(Struct):
    type: str = "text"


class _SchemaHolder(Struct):
    schema: JSON


def answer_schema(document: JSON, place: Place, *, inside: str | None = None) -> Schema[Any] | None:
    """A response format. Chat completions keep the schema `inside` a member of it."""
    kind = "text" if document is None else parse(document, _Format, place).type
    if kind in ("text", "json_object"):
        return None if kind == "text" else Schema(ANY_OBJECT)
    if kind != "json_schema":
        raise fault("invalid_value", place.at("type"), "expected text, json_object or json_schema")
    if inside:
        if (document := document.get(inside)) is None:
            raise fault("missing_required_parameter", place.at(inside), "it is required")
        place = place.at(inside)
    schema = parse(document, _SchemaHolder, place).schema
    return Schema(schema, place.at("schema")._replace(code="invalid_schema"))
