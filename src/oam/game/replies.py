"""The two forms in which a character answers: an object, or text after an emotion tag."""

import copy
import functools
import re
from collections.abc import Collection, Sequence

from msgspec import Struct

from oam.core.json import JSON, JSONObject
from oam.core.transcript import Output
from oam.core.words import paragraphs, words
from oam.families.known import SMOLLM2
from oam.game import lines
from oam.game.asking import Tolerant
from oam.game.emotions import EMOTIONS, parse_emotion
from oam.game.options import NPCOptions
from oam.game.persona import Persona
from oam.game.world import shortened
from oam.schema.shape import closed_object
from oam.tools.tool import Tool

TAG_RULE = "You may begin with your emotion in square brackets, like [happy]."
_ENDING = ", ends_conversation: false unless the player leaves"
_QUOTED_CHARS = 400
_SENTENCE = re.compile(r"[^\W_]\S* \S+ [^{}]*[.!?]")
# A model that starts a numbered list would otherwise go on until the window is full.
_LINE_CHARS = 1500


class Said(Struct, frozen=True):
    emotion: str | None
    line: str
    player_options: tuple[str, ...] = ()
    ends_conversation: bool = False


def reply_schema(
    persona: Persona, options: NPCOptions, spoken: str, lookups: Collection[str]
) -> Tolerant:
    """`lookups` are the tools whose results the player should hear."""
    name, count, can_end = persona.name, options.player_option_count, options.can_end_conversation
    # Read anew in every turn, so it is short. In the instructions it would spoil the tool choice.
    form = f"Answer in JSON: your emotion, the line that {name} says"
    form += f", {count} short questions that the player could ask {name} next" * bool(count)

    def request(results: Sequence[Output]) -> str:
        if not results:
            return f"({form}.)"
        found = [result.text for result in results if result.name in lookups]
        return paragraphs(f"({form}{_ENDING * can_end}.)", _reminder(name, spoken, found))

    schema = copy.copy(_schema(name, tuple(options.emotions or EMOTIONS), count, can_end))
    schema.request = request
    return schema


def _reminder(name: str, spoken: str, found: Sequence[str]) -> str:
    """Once it is asked for JSON, a small model loses sight of both the question and the result."""
    question = shortened(spoken, _QUOTED_CHARS)
    if not 0 < sum(map(len, found)) <= _QUOTED_CHARS:
        return f"{question}\nWhat does {name} answer?"
    if all(map(_SENTENCE.fullmatch, found)):
        answer = " ".join(text.removeprefix("Error: ") for text in found)
        return f"{question}\nTell the true answer, which is this.\n{name}: {answer}"
    # In this wording a small model was measured to use its results.
    results = (SMOLLM2.result.format(name="", text=text) for text in found)
    return "\n".join([question, *results, SMOLLM2.after_results])


@functools.lru_cache(maxsize=256)
def _schema(name: str, emotions: tuple[str, ...], count: int, can_end: bool) -> Tolerant:
    properties: JSONObject = {
        "emotion": {"type": "string", "enum": [*emotions]},
        "line": {
            "type": "string",
            "description": f"What {name} says aloud",
            "maxLength": _LINE_CHARS,
        },
    }
    if count:
        properties["player_options"] = {
            "type": "array",
            "description": "Short things that the player might say next",
            "items": {"type": "string", "maxLength": lines.OPTION_CHARS},
            "minItems": count,
            "maxItems": count,
        }
    if can_end:
        properties["ends_conversation"] = {"type": "boolean", "description": "True at a goodbye"}
    return Tolerant(closed_object(properties))


def from_object(value: JSON, persona: Persona, options: NPCOptions, *, is_whole: bool) -> Said:
    members = value if isinstance(value, dict) else {}
    text = members["line"] if isinstance(members.get("line"), str) else ""
    has_emotion = is_whole or ("emotion" in members and "line" in members)
    emotion = parse_emotion(members.get("emotion"), persona.default_emotion)
    return Said(
        emotion if has_emotion else None,
        (lines.cleaned if is_whole else lines.settled)(text, persona.name),
        tuple(lines.player_options(members.get("player_options"), options.player_option_count)),
        options.can_end_conversation and members.get("ends_conversation") is True,
    )


def not_copied(suggestions: Sequence[str], tools: Sequence[Tool]) -> tuple[str, ...]:
    """Less those that a small model has taken from the list of tools."""
    listed = [
        words(text)
        for tool in tools
        for text in (tool.name, tool.description, *tool.parameters.shape.get("properties", ()))
    ]
    return tuple(text for text in suggestions if not words(text) or words(text) not in listed)


def from_text(text: str, persona: Persona, *, is_whole: bool) -> Said:
    if not is_whole and lines.may_become_tag(text):
        return Said(None, "")
    tag, rest = lines.untagged(text)
    line = (lines.cleaned if is_whole else lines.settled)(rest, persona.name)
    return Said(parse_emotion(tag, persona.default_emotion), line)
