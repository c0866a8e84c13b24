"""A step as the tokens that a model reads."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from oam.core.calls import ToolCall
from oam.core.errors import OamError
from oam.core.json import JSON, JSONObject
from oam.core.transcript import Answer, Calls, Entry, Output, Prompt, rounds_so_far
from oam.engine.vocabulary import IMAGE, Vocabulary
from oam.formats.chains import awaited
from oam.formats.families import AFTER_RESULTS_WITH_SCHEMA, families_for
from oam.formats.family import Family, Wording
from oam.formats.plain import paragraphs, with_requests
from oam.formats.step import Step
from oam.formats.template import CHATML, ChatTemplate, TemplateFailed
from oam.tools.tool import Tool

_PROBE = "PROBE"


class PromptWriter:
    """Raises `TemplateFailed` for a template that cannot render even one question."""

    def __init__(
        self, source: str | None, vocabulary: Vocabulary, *, shows_images: bool = False
    ) -> None:
        self._shows_images = shows_images
        self._vocabulary = vocabulary
        begin = "" if vocabulary.begin is None else vocabulary.text(vocabulary.begin)
        self._template = ChatTemplate(source or CHATML, begin, vocabulary.text(vocabulary.ends[0]))
        self.family = next(filter(self._can_render, families_for(source or "")))
        system = [_message("system", _PROBE), _message("user", "?")]
        self._has_system_role = self._template.shows(_PROBE, system)

    def tokens(self, step: Step) -> list[int]:
        return self._vocabulary.encode_prompt(self.text(step))

    def text(self, step: Step) -> str:
        """The prompt, with all that came from users, tools and the model still shielded."""
        wording, shield = self.family.wording, self._vocabulary.shield
        system, shown = [shield(step.instructions)], step.shown(step.tools)
        if wording and step.tools:
            # Fixed text comes first, where it stays cached. A persona that came last would talk
            # instead of calling.
            listing = wording.tools.format(tools=shield(wording.list_tools(shown)))
            system = [wording.lead, *system, listing]
        messages = [*self._conversation(step)]
        if text := paragraphs(*system):
            messages.insert(0, _message("system" if self._has_system_role else "user", text))
        tools = [] if wording else [self._shielded(_definition(tool)) for tool in shown]
        try:
            return self._template.render(_alternating(messages), tools)
        except TemplateFailed as error:
            problem = f"the model's chat template refused the conversation: {error}"
            raise OamError("invalid_request", self._vocabulary.shield(problem)) from None

    def _can_render(self, family: Family) -> bool:
        """A template that resembles a family's must really show tools, calls and results."""
        if family.wording:
            return True
        call = ToolCall("call", "tool", {"key": f"{_PROBE}1"})
        entries: list[Entry] = [
            Prompt("?"),
            Calls((call,)),
            Output(call.id, call.name, f"{_PROBE}2"),
        ]
        messages = [*self._native(entries, family)]
        tools = [_definition(Tool("tool", f"{_PROBE}0"))]
        return all(self._template.shows(f"{_PROBE}{n}", messages, tools) for n in range(3))

    def _conversation(self, step: Step) -> Iterator[JSONObject]:
        entries = with_requests(step)
        wording = self.family.wording
        if wording is None:
            return self._native(entries, self.family)
        closing = AFTER_RESULTS_WITH_SCHEMA if step.schema else wording.after_results
        if self.family.needs_review and awaited(step):
            closing = wording.unfinished
        elif wording.after_rounds and not step.schema and rounds_so_far(step.entries) > 1:
            closing = wording.after_rounds
        return self._worded(entries, wording, closing)

    def _worded(
        self, entries: Sequence[Entry], wording: Wording, closing: str
    ) -> Iterator[JSONObject]:
        """`closing` follows results that end the entries."""
        shield, syntax = self._vocabulary.shield, self.family.syntax
        for entry, following in pairwise([*entries, None]):
            match entry:
                case Prompt():
                    yield self._asking(entry)
                case Answer(text=text):
                    yield _message("assistant", shield(text))
                case Calls(calls=calls):
                    bodies = (syntax.separator or "\n").join(map(syntax.body, calls))
                    yield _message("assistant", syntax.opens + shield(bodies) + syntax.closes)
                case Output(name=name, text=text):
                    yield _message("user", shield(wording.result.format(name=name, text=text)))
                    if following is None:
                        yield _message("user", closing)
                    elif isinstance(following, Answer):
                        yield _message("user", wording.after_results)

    def _native(self, entries: Sequence[Entry], family: Family) -> Iterator[JSONObject]:
        shield = self._vocabulary.shield
        held: dict[str, ToolCall] = {}  # a family of single calls sees each beside its result
        for entry in entries:
            match entry:
                case Prompt():
                    yield self._asking(entry)
                case Answer(text=text):
                    yield _message("assistant", shield(text))
                case Calls(calls=calls) if family.syntax.separator is None:
                    held = {call.id: call for call in calls}
                case Calls(calls=calls):
                    yield self._calling(calls)
                case Output(call_id=call_id, name=name, text=text):
                    if call_id in held:
                        yield self._calling([held.pop(call_id)])
                    yield _message("tool", shield(text)) | {"name": shield(name)}

    def _asking(self, prompt: Prompt) -> JSONObject:
        images = IMAGE * len(prompt.images) * self._shows_images
        return _message("user", images + self._vocabulary.shield(prompt.text))

    def _calling(self, calls: Sequence[ToolCall]) -> JSONObject:
        functions = [{"name": call.name, "arguments": call.arguments} for call in calls]
        listed = [{"type": "function", "function": self._shielded(f)} for f in functions]
        return _message("assistant", "") | {"tool_calls": listed}

    def _shielded(self, value: JSON) -> JSON:
        if isinstance(value, dict):
            return {self._shielded(key): self._shielded(member) for key, member in value.items()}
        if isinstance(value, list):
            return [self._shielded(item) for item in value]
        return self._vocabulary.shield(value) if isinstance(value, str) else value


def _message(role: str, content: str) -> JSONObject:
    return {"role": role, "content": content}


def _alternating(messages: Sequence[JSONObject]) -> list[JSONObject]:
    """Many templates insist that the user speaks first and that the two take turns."""
    merged: list[JSONObject] = []
    for message in messages:
        role, previous = message["role"], merged[-1] if merged else _message("system", "")
        if role == previous["role"] and role in ("user", "assistant") and len(previous) == 2:
            joined = paragraphs(previous["content"], message["content"])
            merged[-1] = message | {"content": joined}
            continue
        if role == "assistant" and previous["role"] == "system":
            merged.append(_message("user", ""))
        merged.append(message)
    return merged


def _definition(tool: Tool) -> JSONObject:
    """OpenAI's form, less what tells the model nothing."""
    return tool.described_by(_trimmed(tool.parameters.shape))


def _trimmed(node: JSONObject) -> JSONObject:
    trimmed: JSONObject = {}
    for key, value in node.items():
        if key in ("properties", "patternProperties", "$defs"):
            trimmed[key] = {name: _trimmed(member) for name, member in value.items()}
        elif key in ("anyOf", "prefixItems"):
            trimmed[key] = [_trimmed(branch) for branch in value]
        elif key in ("items", "additionalProperties"):
            trimmed |= {key: _trimmed(value)} if value else {}
        elif key != "title" and (key, value) != ("required", []):
            trimmed[key] = value
    return trimmed
