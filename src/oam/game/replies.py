"""The two forms in which a character answers: an object, or text after an emotion tag."""

import copy
import functools
from collections.abc import Sequence

from msgspec import Struct

from oam.core.json import JSON, JSONObject
from oam.core.transcript import Output
from oam.game import lines
from oam.game.asking import Tolerant
from oam.game.emotions import EMOTIONS, emotion_named
from oam.game.options import NPCOptions
from oam.game.persona import Persona
from oam.game.world import shortened
from oam.schema.shape import closed_object

_QUOTED_CHARS = 400


class Said(Struct, frozen=True):
    emotion: str | None
    line: str
    player_options: tuple[str, ...] = ()
    ends_conversation: bool = False
    truncated: bool = False


def emotions_of(persona: Persona, options: NPCOptions) -> tuple[str, ...]:
    return tuple(options.emotions or dict.fromkeys([*EMOTIONS, persona.default_emotion]))


def form_rule(persona: Persona, options: NPCOptions, *, is_text: bool) -> str:
    """For the instructions, where it stays cached."""
    emotions = ", ".join(emotions_of(persona, options))
    if is_text:
        return f"You may begin with your emotion in square brackets, one of: {emotions}."
    name, count = persona.name, options.player_option_count
    members = [f"emotion: one of {emotions}", f"line: what {name} says aloud"]
    if count:
        members.append(
            f"player_options: {count} short replies that the player could say back to {name},"
            " in the first person"
        )
    if options.can_end_conversation:
        members.append("ends_conversation: true if the player has said goodbye, or else false")
    return "\n- ".join(["When you are asked for JSON, it holds:", *members])


def reply_schema(persona: Persona, options: NPCOptions, spoken: str) -> Tolerant:
    name = persona.name

    def request(results: Sequence[Output]) -> str:
        """It is read before the first word of every turn, so it is short."""
        if not results:
            return f"({name} answers, in JSON.)"
        # After a result, a small model loses sight of what the player said.
        said = shortened(spoken, _QUOTED_CHARS)
        return f"{said}\n\n({name} answers from the result, in {name}'s own words, in JSON.)"

    emotions, count = emotions_of(persona, options), options.player_option_count
    schema = copy.copy(_schema(name, emotions, count, options.can_end_conversation))
    schema.request = request
    return schema


@functools.lru_cache(maxsize=256)
def _schema(name: str, emotions: tuple[str, ...], count: int, can_end: bool) -> Tolerant:
    properties: JSONObject = {
        "emotion": {"type": "string", "enum": [*emotions]},
        "line": {"type": "string", "description": f"What {name} says aloud"},
    }
    if count:
        properties["player_options"] = {
            "type": "array",
            "description": "Short things that the player might say next",
            "items": {"type": "string"},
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
    emotion = emotion_named(members.get("emotion"), emotions_of(persona, options))
    return Said(
        (emotion or persona.default_emotion) if has_emotion else None,
        (lines.cleaned if is_whole else lines.settled)(text, persona.name),
        tuple(lines.player_options(members.get("player_options"), options.player_option_count)),
        options.can_end_conversation and members.get("ends_conversation") is True,
    )


def from_text(text: str, persona: Persona, options: NPCOptions, *, is_whole: bool) -> Said:
    if not is_whole and lines.may_become_tag(text):
        return Said(None, "")
    emotion, rest = lines.untagged(text, emotions_of(persona, options))
    line = (lines.cleaned if is_whole else lines.settled)(rest, persona.name)
    return Said(emotion or persona.default_emotion, line)
