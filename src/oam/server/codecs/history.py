"""Builds a conversation from a request's messages, checking that calls and results pair up."""

from collections.abc import Sequence

from oam.core.calls import ToolCall, replayed_arguments
from oam.core.images import Image, check_count
from oam.core.json import JSON, Place
from oam.core.transcript import Answer, Calls, Entry, Output, Prompt
from oam.core.words import paragraphs
from oam.server.codecs.fields import Attached, Part, fault


class History:
    def __init__(self) -> None:
        self.first_image: Place | None = None
        self._images: list[Image] = []
        self._image_count = 0
        self._instructions: list[str] = []
        self._entries: list[Entry] = []
        self._said: list[str] = []  # by the user, since anyone else spoke
        self._calls: dict[str, tuple[ToolCall, Place]] = {}
        self._results: dict[str, str] = {}
        self._may_end = False

    @property
    def instructions(self) -> str:
        return paragraphs(*self._instructions)

    def system(self, text: str) -> None:
        self._instructions.append(text)

    def user(self, parts: Sequence[Part]) -> None:
        self.close_round()
        text = "\n".join(part for part in parts if isinstance(part, str))
        attached = [part for part in parts if isinstance(part, Attached)]
        self.first_image = self.first_image or next((part.place for part in attached), None)
        self._image_count += len(attached)
        check_count(self._image_count)
        self._said.append(text)
        self._images += [part.image for part in attached]
        self._may_end = bool(text.strip() or attached)

    def assistant(self, text: str) -> None:
        if self._results or not self._calls:  # Responses may put words between a round's calls
            self.close_round()
        self._close_prompt()
        self._entries += [Answer(text)] if text else []
        self._may_end = False

    def call(self, call_id: str, name: str, arguments: JSON, id_place: Place) -> None:
        self.assistant("")
        if not call_id:
            raise fault("invalid_value", id_place, "a call's id cannot be empty")
        if call_id in self._calls:
            raise fault("duplicate_tool_call_id", id_place, f"two calls have the id {call_id!r}")
        self._calls[call_id] = ToolCall(call_id, name, replayed_arguments(arguments)), id_place

    def result(self, call_id: str, text: str, id_place: Place) -> None:
        if call_id not in self._calls:
            problem = f"{call_id!r} is not the id of a call in the message before"
            raise fault("unknown_tool_call_id", id_place, problem)
        if call_id in self._results:
            raise fault(
                "duplicate_tool_output", id_place, f"the call {call_id!r} is answered twice"
            )
        self._results[call_id] = text
        self._may_end = True

    def entries(self, last_place: Place, *, any_ending: bool = False) -> list[Entry]:
        if not (self._may_end or any_ending):
            problem = "the last message must be a tool result, or a user message that is not empty"
            raise fault("invalid_last_message", last_place, problem)
        if self._results or not any_ending:
            self.close_round()
        self._close_prompt()
        return self._entries

    def _close_prompt(self) -> None:
        if self._said:
            self._entries.append(Prompt(paragraphs(*self._said), images=tuple(self._images)))
            self._said, self._images = [], []

    def close_round(self) -> None:
        for call_id, (_, place) in self._calls.items():
            if call_id not in self._results:
                raise fault("missing_tool_output", place, f"no result follows the call {call_id!r}")
        if calls := tuple(call for call, _ in self._calls.values()):
            self._entries += [
                Calls(calls),
                *(Output(c.id, c.name, self._results[c.id]) for c in calls),
            ]
        self._calls, self._results = {}, {}
