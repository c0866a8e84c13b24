"""The answer as it streams in, and its check against the schema."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from oam.core.errors import OamError
from oam.core.events import Partial, Text, Thought, TokenScore
from oam.core.json import JSON, dumps, json_within
from oam.core.stops import split_at_stop
from oam.models.model import Delta
from oam.schema.schema import Schema

_PARAGRAPH = "\n\n"


class Rejected(OamError):
    """The model's answer does not satisfy the schema."""

    def __init__(self, reason: str) -> None:
        super().__init__("generation_failed", f"the answer does not match the schema: {reason}")
        self.reason = reason


class AnswerStream:
    """Turns each step's deltas into events. Words said before a call stay part of the answer."""

    def __init__(self, schema: Schema[Any] | None, said: list[str], stops: Sequence[str]) -> None:
        self.step_text = ""
        self.text = _PARAGRAPH.join(said)
        self.stopped_at: str | None = None
        self.thought = ""
        self._has_step_thought = False
        self._schema = schema
        self._stops = stops
        self._resets = False
        self._held = ""  # it may yet turn out to start a stop string
        self._scores: list[TokenScore] = []
        self._partial: JSON = None

    def begin_step(self) -> None:
        self.step_text, self._held, self._scores, self._partial = "", "", [], None
        self._has_step_thought = False

    def discard(self) -> None:
        """The attempt failed; the next one's text replaces what it streamed."""
        self._resets = self._resets or bool(self.text)
        self.text = ""

    def add(self, delta: Delta) -> Thought | Text | Partial | None:
        if delta.thought:
            return self._next_thought(delta.thought)
        if self._schema:  # a stop string would leave the JSON invalid, so none applies
            return self._next_partial(delta) if delta.text or delta.scores else None
        self._scores += delta.scores
        ready, self._held, self.stopped_at = split_at_stop(self._held + delta.text, self._stops)
        return self._release(ready)

    def flush(self) -> Text | None:
        """The step has ended, so what was held back starts no stop string."""
        ready, self._held = self._held, ""
        return self._release(ready)

    def pending_reset(self) -> Text | None:
        return Text("", "", is_reset=True) if self._resets else None

    def structured(self) -> tuple[str, Any]:
        """The answer as compact JSON in the schema's order, and as the caller's type."""
        assert self._schema
        try:
            value = self._schema.arranged(json_within(self.step_text))
            return dumps(value), self._schema.accept(value)
        except ValueError as error:
            raise Rejected(str(error)) from None

    def _release(self, piece: str) -> Text | None:
        if not piece:
            return None
        delta = _PARAGRAPH + piece if self.text and not self.step_text else piece
        self.step_text += piece
        self.text += delta
        # The scores of tokens that are wholly held back, or in a stop string, stay behind.
        count, unsent = len(self._scores), len(self._held.encode())
        while count and (unsent := unsent - len(self._scores[count - 1].data)) >= 0:
            count -= 1
        event = Text(delta, self.text, self._resets, tuple(self._scores[:count]))
        self._resets, self._scores = False, self._scores[count:]
        return event

    def _next_thought(self, piece: str) -> Thought:
        """The thought of a step that is discarded stays: it has been had, and paid for."""
        delta = _PARAGRAPH + piece if self.thought and not self._has_step_thought else piece
        self.thought += delta
        self._has_step_thought = True
        return Thought(delta)

    def _next_partial(self, delta: Delta) -> Partial:
        import jiter

        self.step_text += delta.text
        with suppress(ValueError):
            self._partial = jiter.from_json(
                self.step_text.encode(), partial_mode="trailing-strings", allow_inf_nan=False
            )
        return Partial(self._partial, delta.text, delta.scores)
