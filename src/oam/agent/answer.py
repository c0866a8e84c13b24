"""The answer as it streams in, and its check against the schema."""

from typing import Any

from oam.core.errors import OamError
from oam.core.events import Partial, Text
from oam.core.json import JSON, dumps, loads
from oam.schema.schema import Schema

_PARAGRAPH = "\n\n"


class Rejected(OamError):
    """The model's answer does not satisfy the schema."""

    def __init__(self, reason: str) -> None:
        super().__init__("generation_failed", f"the answer does not match the schema: {reason}")
        self.reason = reason


class AnswerStream:
    """Turns each step's pieces into events. Words said before a call stay part of the answer."""

    def __init__(self, schema: Schema[Any] | None, said: list[str]) -> None:
        self.step_text = ""
        self.text = _PARAGRAPH.join(said)
        self._schema = schema
        self._resets = False
        self._partial: JSON = None

    def begin_step(self) -> None:
        self.step_text = ""

    def discard(self) -> None:
        """The attempt failed; the next one's text replaces what it streamed."""
        self._resets = self._resets or bool(self.text)
        self.text = ""

    def add(self, piece: str) -> Text | Partial | None:
        delta = _PARAGRAPH + piece if self.text and not self.step_text else piece
        self.step_text += piece
        if self._schema:
            return self._next_partial()
        self.text += delta
        event = Text(delta, self.text, self._resets)
        self._resets = False
        return event

    def pending_reset(self) -> Text | None:
        return Text("", "", is_reset=True) if self._resets else None

    def structured(self) -> tuple[str, Any]:
        """The answer as compact JSON in the schema's order, and as the caller's type."""
        assert self._schema
        try:
            value = loads(self.step_text)
        except ValueError as error:
            raise Rejected(f"it is not JSON ({error})") from None
        value = self._schema.arranged(value)
        try:
            return dumps(value), self._schema.accept(value)
        except ValueError as error:
            raise Rejected(str(error)) from None

    def _next_partial(self) -> Partial | None:
        import jiter

        try:
            value = jiter.from_json(
                self.step_text.encode(), partial_mode="trailing-strings", allow_inf_nan=False
            )
        except ValueError:
            return None
        if value == self._partial:
            return None
        self._partial = value
        return Partial(value)
