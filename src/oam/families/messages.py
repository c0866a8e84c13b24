"""A conversation as the messages that a chat template takes."""

from collections.abc import Iterator, Sequence
from itertools import count

from msgspec.structs import replace

from oam.core.calls import ToolCall
from oam.core.json import JSONObject
from oam.core.transcript import Answer, Calls, Entry, Output, Prompt
from oam.core.words import paragraphs
from oam.engine.vocabulary import IMAGE, Vocabulary
from oam.families.format import Format
from oam.families.plain import objections_text, with_requests
from oam.families.step import Step
from oam.families.template import calls_message, message, result_message

_AFTER_RESULTS_WITH_SCHEMA = "Using the information above, answer with the JSON that I asked for."
_QUOTED_CHARS = 300


class MessageWriter:
    """All that came from users, tools and the model is shielded; see `Vocabulary`."""

    def __init__(self, format_: Format, vocabulary: Vocabulary, *, shows_images: bool) -> None:
        self._format = format_
        self._shield = vocabulary.shield_within
        self._shows_images = shows_images

    def conversation(self, system: str, step: Step) -> list[JSONObject]:
        """`system` is shielded already."""
        messages = [*self._messages(step)]
        if system:
            role = "system" if self._format.has_system_role else "user"
            messages.insert(0, message(role, system))
        return self._taking_turns(messages)

    def _messages(self, step: Step) -> Iterator[JSONObject]:
        # Ids go by position: some templates insist on nine characters, and a prompt that is sent
        # again with other ids stays cached.
        ids = (f"call{number:05}" for number in count(1))
        words_follow = bool(self._format.family.after_results)
        objects_in_them = words_follow and isinstance(step.entries[-1], Output)
        entries = with_requests(replace(step, objections=()) if objects_in_them else step)
        request = ""
        for index, entry in enumerate(entries):
            match entry:
                case Prompt(text=text, images=images):
                    request = text
                    places = IMAGE * len(images) if self._shows_images else ""
                    yield message("user", places + self._shield(text))
                case Answer(text=text):
                    yield message("assistant", self._shield(text))
                case Calls(calls=calls):
                    shown = {
                        c.id: ToolCall(next(ids), self._shield(c.name), self._shield(c.arguments))
                        for c in calls
                    }
                    yield from self._round(shown, _results_at(entries, index + 1))
                case Output() if words_follow:
                    following = entries[index + 1] if index + 1 < len(entries) else None
                    if text := self._after_result(step, request, following):
                        yield message("user", text)
        if objects_in_them and step.objections:
            yield message("user", self._shield(objections_text(step)))

    def _after_result(self, step: Step, request: str, following: Entry | None) -> str:
        """What the user's turn ends with, in a family that must be told to use its results."""
        if isinstance(following, Output | Prompt):
            return ""
        if following is None and step.schema:
            return _AFTER_RESULTS_WITH_SCHEMA
        return self._format.family.after_results.format(request=self._shield(_quoted(request)))

    def _round(self, calls: dict[str, ToolCall], results: list[Output]) -> Iterator[JSONObject]:
        """`calls` are as they are shown, by their real ids."""
        format_ = self._format
        if format_.syntax.separator is None:  # such a model sees each call beside its result
            groups = [{call_id: call} for call_id, call in calls.items()]
        else:
            groups = [calls]
        for group in groups:
            if format_.renders_calls:
                yield calls_message([*group.values()])
            else:
                yield message("assistant", format_.syntax.write([*group.values()]))
            for result in results:
                if result.call_id in group:
                    yield self._result(group[result.call_id], self._shield(result.text))

    def _result(self, call: ToolCall, text: str) -> JSONObject:
        if self._format.renders_results:
            return result_message(call, text)
        return message("user", self._format.family.result.format(name=call.name, text=text))

    def _taking_turns(self, messages: Sequence[JSONObject]) -> list[JSONObject]:
        """Many templates insist that the user speaks first and that the two take turns."""
        merged: list[JSONObject] = []
        for current in messages:
            previous = merged[-1] if merged else message("system", "")
            if merged and self._can_merge(previous, current):
                content = paragraphs(previous["content"], current["content"])
                merged[-1] = current | {"content": content}
                continue
            if current["role"] == "assistant" and previous["role"] in ("system", "assistant"):
                merged.append(message("user", ""))
            merged.append(current)
        return merged

    def _can_merge(self, previous: JSONObject, current: JSONObject) -> bool:
        if previous["role"] != current["role"] or current["role"] == "tool":
            return False
        if "tool_calls" in previous:
            return False
        return "tool_calls" not in current or self._format.renders_words_with_calls


def _quoted(request: str) -> str:
    """A reminder needs no more of a long one than its two ends, where the task stands."""
    if len(request) <= _QUOTED_CHARS:
        return request
    return f"{request[: _QUOTED_CHARS // 2]} … {request[-_QUOTED_CHARS // 2 :]}"


def _results_at(entries: Sequence[Entry], start: int) -> list[Output]:
    results = []
    for index in range(start, len(entries)):
        entry = entries[index]
        if isinstance(entry, Prompt | Answer | Calls):
            break
        if isinstance(entry, Output):
            results.append(entry)
    return results
