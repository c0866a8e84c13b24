"""Builds a conversation from a request's messages, checking that calls and results pair up."""

from collections.abc import Sequence

from oam.core.calls import ToolCall, ToolOutput, replayed_arguments
from oam.core.images import Image, check_count
from oam.core.json import JSON, Place
from oam.core.transcript import Answer, Calls, Entry, Output, Prompt
from oam.core.words import paragraphs
from oam.server.codecs.fields import Attached, Part, fault
from oam.server.codecs.results import result_parts

_IMAGE_FOLLOWS = "(An image, which is shown below.)"
_IMAGE_UNSEEN = "(An image stands here, which you cannot see.)"
_RESULT_IMAGES = "These are the images that {name} returned."
_GO_ON = "Go on from where your last message stops. Do not repeat it."


class History:
    def __init__(self) -> None:
        self.first_image: Place | None = None
        self.without_sight: dict[str, Entry | None] = {}
        self.prefill = ""
        """These three are as in `Chat`."""
        self.warnings: list[str] = []
        self._images: list[Image] = []
        self._image_count = 0
        self._instructions: list[str] = []
        self._entries: list[Entry] = []
        self._said: list[str] = []  # by the user, since anyone else spoke
        self._calls: dict[str, tuple[ToolCall, Place]] = {}
        self._results: dict[str, tuple[list[Part], bool]] = {}
        self._ends_blank = False

    @property
    def instructions(self) -> str:
        return paragraphs(*self._instructions)

    def system(self, text: str) -> None:
        """Once anyone has spoken, it stays in place as user text, and the prefix stays cached."""
        if not (self._entries or self._said or self._calls):
            self._instructions.append(text)
        elif text.strip():
            self._said.append(text)
            self._ends_blank = False

    def user(self, parts: Sequence[Part]) -> None:
        self.close_round()
        text = "\n".join(part for part in parts if isinstance(part, str))
        attached = self._counted_images(parts)
        self.first_image = self.first_image or next((part.place for part in attached), None)
        self._said.append(text)
        self._images += [part.image for part in attached]
        self._ends_blank = not (text.strip() or attached)

    def assistant(self, text: str) -> None:
        if self._results or not self._calls:  # Responses may put words between a round's calls
            self.close_round()
        self._close_prompt()
        if text:
            self._entries.append(Answer(text))
            self._ends_blank = False

    def call(self, call_id: str, name: str, arguments: JSON, id_place: Place) -> None:
        self.assistant("")
        if not call_id:
            raise fault("invalid_value", id_place, "a call's id cannot be empty")
        if call_id in self._calls:
            raise fault("duplicate_tool_call_id", id_place, f"two calls have the id {call_id!r}")
        self._calls[call_id] = ToolCall(call_id, name, replayed_arguments(arguments)), id_place

    def result(
        self, call_id: str, id_place: Place, content: JSON, place: Place, *, is_error: bool = False
    ) -> None:
        parts = result_parts(content, place, self.warnings)
        if call_id not in self._calls:
            problem = f"{call_id!r} is not the id of a call in the message before"
            raise fault("unknown_tool_call_id", id_place, problem)
        if call_id in self._results:
            raise fault(
                "duplicate_tool_output", id_place, f"the call {call_id!r} is answered twice"
            )
        self._counted_images(parts)
        self._results[call_id] = parts, is_error
        self._ends_blank = False

    def entries(self, last_place: Place, *, any_ending: bool = False) -> list[Entry]:
        """They end with something for the model to answer."""
        if self._results or not any_ending:
            self.close_round()
        self._close_prompt()
        while self._instructions and not self._entries:  # templates insist on a user's message
            if (text := self._instructions.pop()).strip():
                self._entries.append(Prompt(text))
        if (self._ends_blank or not self._entries) and not any_ending:
            raise fault("invalid_last_message", last_place, "the last message is empty")
        if self._entries and isinstance(last := self._entries[-1], Answer) and not self._calls:
            self.prefill = last.text
            self._entries.append(Prompt(_GO_ON))
        return self._entries

    def _counted_images(self, parts: Sequence[Part]) -> list[Attached]:
        attached = [part for part in parts if isinstance(part, Attached)]
        self._image_count += len(attached)
        check_count(self._image_count)
        return attached

    def _close_prompt(self) -> None:
        if self._said:
            self._entries.append(Prompt(paragraphs(*self._said), images=tuple(self._images)))
            self._said, self._images = [], []

    def close_round(self) -> None:
        for call_id, (_, place) in self._calls.items():
            if call_id not in self._results:
                raise fault("missing_tool_output", place, f"no result follows the call {call_id!r}")
        if calls := tuple(call for call, _ in self._calls.values()):
            self._entries.append(Calls(calls))
            for call in calls:
                self._add_output(call)
            for call in calls:
                self._add_images_of(call)
        self._calls, self._results = {}, {}

    def _add_output(self, call: ToolCall) -> None:
        parts, is_error = self._results[call.id]

        def output(for_an_image: str) -> Output:
            text = "\n".join(part if isinstance(part, str) else for_an_image for part in parts)
            return Output(call.id, call.name, ToolOutput(text, is_error).text)

        self._entries.append(shown := output(_IMAGE_FOLLOWS))
        if any(isinstance(part, Attached) for part in parts):
            self.without_sight[shown.id] = output(_IMAGE_UNSEEN)

    def _add_images_of(self, call: ToolCall) -> None:
        """Templates have a place for images only in a user's message."""
        parts, _ = self._results[call.id]
        if images := tuple(part.image for part in parts if isinstance(part, Attached)):
            prompt = Prompt(_RESULT_IMAGES.format(name=call.name), images=images)
            self._entries.append(prompt)
            self.without_sight[prompt.id] = None
