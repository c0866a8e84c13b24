"""Reads a round's first call while the model is still writing a long text into it."""

import codecs
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress

from msgspec.structs import replace

from oam.core.calls import ToolCall
from oam.core.errors import OamError
from oam.core.json import JSONObject
from oam.families.parsing import parse_calls
from oam.families.syntax import CallSyntax, JsonArguments
from oam.schema.shape import alternatives

LONG_CHARS = 512
"""A call with no text this long is soon whole, and is not worth showing before."""
_END_MARK = "~"
_LONGEST_ESCAPE = len(r"\u0000")
_GROWTH = 128
"""The call is read again when it has grown by one part in so many, which keeps the work linear."""


class OpenCallReader:
    """`shapes` holds each tool's parameters, by its name."""

    def __init__(self, syntaxes: Sequence[CallSyntax], shapes: Mapping[str, JSONObject]) -> None:
        self._syntaxes = syntaxes
        self._shapes = shapes
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._text = ""
        self._due = LONG_CHARS

    def add(self, data: bytes) -> ToolCall | None:
        """The call so far, if its last argument is a long text that has not ended."""
        self._text += self._decoder.decode(data)
        if len(self._text) < self._due:
            return None
        self._due = len(self._text) + len(self._text) // _GROWTH
        for syntax in self._syntaxes:
            for quote, rest in _endings(syntax):
                # The mark comes out as the text's last character only if the text was open.
                with suppress(OamError):
                    calls = parse_calls(
                        self._text + _END_MARK + quote + rest, [syntax], self._shapes
                    )
                    return self._open(calls[0], quote) if len(calls) == 1 else None
        return None

    def _open(self, call: ToolCall, quote: str) -> ToolCall | None:
        if not call.arguments:
            return None
        key, text = [*call.arguments.items()][-1]
        if not (isinstance(text, str) and text.endswith(_END_MARK) and self._is_text(call, key)):
            return None
        # Its last characters may yet turn out to begin an escape, or the tag that ends it.
        text = text[: -len(_END_MARK) - max(len(quote), _LONGEST_ESCAPE)]
        if len(text) < LONG_CHARS:
            return None
        return replace(call, arguments=call.arguments | {key: text})

    def _is_text(self, call: ToolCall, key: str) -> bool:
        """Where strings have no quotes, half a list reads as one too."""
        shape = self._shapes[call.name]
        nodes = alternatives(shape.get("properties", {}).get(key, {}), shape)
        return all(node.get("type") in ("string", "null") for node in nodes)


def _endings(syntax: CallSyntax) -> Iterator[tuple[str, str]]:
    """What may close an open text, and what then closes the round."""
    style = syntax.arguments
    if isinstance(style, JsonArguments):
        yield '"', "}" + syntax.closes
    elif style.after_value or style.literals.quote_is_marker:
        yield style.after_value or style.literals.quote, style.after_last + syntax.closes
    else:
        yield from ((quote, style.after_last + syntax.closes) for quote in "\"'")
