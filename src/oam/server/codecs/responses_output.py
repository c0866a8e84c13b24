"""The Responses API's `output` items, whole or as a stream's events."""

import itertools
from collections.abc import Set

from oam.core.calls import ToolCall
from oam.core.json import JSON, JSONObject, dumps
from oam.server.codecs.toolbox import Toolbox
from oam.server.codecs.writing import SentArguments, logprobs_json, named_event, new_id
from oam.server.exchange import Choice, More, Thinking

CUT_OFF = ("max_tokens", "window")


class OutputItems:
    """In a stream, one item is open at a time. `custom` names the tools that take free text."""

    def __init__(self, toolbox: Toolbox, custom: Set[str]) -> None:
        self.items: list[JSONObject] = []
        self.sequence_numbers = itertools.count()
        self._toolbox = toolbox
        self._custom = custom
        self._sent = SentArguments()
        self._part: JSONObject | None = None
        """Of the last item, while that is open."""
        self._pieces: list[str] = []

    def event(self, kind: str, **fields: JSON) -> str:
        number = {"sequence_number": next(self.sequence_numbers)}
        return named_event(f"response.{kind}", number | fields)

    def add_whole(self, choice: Choice) -> None:
        """What a stream would have been given piece by piece."""
        if choice.thought:
            self.think(Thinking(choice.index, choice.thought))
        if choice.text and choice.ending != "refusal":
            self.say(More(choice.index, choice.text, choice.scores))
        self.end(choice)

    def think(self, item: Thinking) -> str:
        return self._write("reasoning_text", item.text)

    def say(self, item: More) -> str:
        scores = logprobs_json(item.scores)
        events = self._write("output_text", item.text, logprobs=scores)
        assert self._part
        if scores:
            self._part.setdefault("logprobs", []).extend(scores)
        return events

    def write_call(self, call: ToolCall, arguments: str) -> str:
        """`arguments` are its JSON so far."""
        kind, key, text = self._form(call, arguments)
        events = self._close()
        if call.id not in self._sent:
            name, namespace = self._toolbox.client_name(call.name)
            item = {"type": kind, "id": f"fc_{call.id.removeprefix('call_')}", "call_id": call.id}
            item |= {"status": "in_progress", "name": name, key: ""}
            self.items.append(item | ({"namespace": namespace} if namespace else {}))
            events += self._item_event("added")
        return events + self._inner_event(
            f"{kind}_{key}.delta", delta=self._sent.rest(call.id, text)
        )

    def end(self, choice: Choice) -> str:
        events = ""
        if choice.ending == "refusal":
            events += self._write("refusal", choice.text)
        elif not (choice.text or choice.calls):
            events += self._open("output_text")
        events += self._close("incomplete" if choice.ending in CUT_OFF else "completed")
        return events + "".join(map(self._whole_call, choice.calls))

    def _write(self, kind: str, text: str, **fields: JSON) -> str:
        events = self._open(kind)
        self._pieces.append(text)
        return events + self._part_event(f"{kind}.delta", delta=text, **fields)

    def _open(self, kind: str) -> str:
        """Begins an item with one part of this kind, unless one is open."""
        if self._part and self._part["type"] == kind:
            return ""
        events = self._close()
        item: JSONObject = {"type": "message", "id": new_id("msg_"), "role": "assistant"}
        if kind == "reasoning_text":
            item = {"type": "reasoning", "id": new_id("rs_"), "summary": []}
        self.items.append(item | {"status": "in_progress", "content": []})
        self._part, self._pieces = {"type": kind, _text_key(kind): ""}, []
        if kind == "output_text":
            self._part["annotations"] = []
        events += self._item_event("added")
        return events + self._part_event("content_part.added", part=self._part)

    def _close(self, status: str = "completed") -> str:
        part, self._part = self._part, None
        if not part:
            return ""
        kind = part["type"]
        done: JSONObject = {_text_key(kind): "".join(self._pieces)}
        part |= done
        if kind == "output_text":
            done["logprobs"] = part.get("logprobs", [])
        self.items[-1] |= {"status": status, "content": [part]}
        events = self._part_event(f"{kind}.done", **done)
        return events + self._part_event("content_part.done", part=part) + self._item_event("done")

    def _whole_call(self, call: ToolCall) -> str:
        events = self.write_call(call, dumps(call.arguments))
        kind, key, text = self._form(call, dumps(call.arguments))
        item = self.items[-1]
        item |= {"status": "completed", key: text}
        events += self._inner_event(f"{kind}_{key}.done", name=item["name"], **{key: text})
        return events + self._item_event("done")

    def _form(self, call: ToolCall, arguments: str) -> tuple[str, str, str]:
        """The type of a call's item, the key of its text, and that text."""
        if call.name in self._custom:
            return "custom_tool_call", "input", call.arguments["input"]
        return "function_call", "arguments", arguments

    def _item_event(self, kind: str) -> str:
        index = len(self.items) - 1
        return self.event(f"output_item.{kind}", output_index=index, item=self.items[index])

    def _inner_event(self, kind: str, **fields: JSON) -> str:
        index = len(self.items) - 1
        return self.event(kind, item_id=self.items[index]["id"], output_index=index, **fields)

    def _part_event(self, kind: str, **fields: JSON) -> str:
        return self._inner_event(kind, content_index=0, **fields)


def _text_key(kind: str) -> str:
    return "refusal" if kind == "refusal" else "text"
