"""The two forms in which a character answers: an object, or text after an emotion tag."""

import functools

from msgspec import Struct

from oam.core.json import JSON, JSONObject
from oam.game import lines
from oam.game.asking import Tolerant
from oam.game.emotions import EMOTIONS, parse_emotion
from oam.game.options import NPCOptions
from oam.game.persona import Persona
from oam.schema.shape import closed_object

TAG_RULE = "You may begin with your emotion in square brackets, like [happy]."


class Said(Struct, frozen=True):
    emotion: str | None
    line: str
    player_options: tuple[str, ...] = ()
    ends_conversation: bool = False


def reply_schema(persona: Persona, options: NPCOptions) -> Tolerant:
    emotions = tuple(options.emotions or EMOTIONS)
    count, can_end = options.player_option_count, options.can_end_conversation
    return _schema(persona.name, emotions, count, can_end)


@functools.lru_cache(maxsize=256)
def _schema(name: str, emotions: tuple[str, ...], count: int, can_end: bool) -> Tolerant:
    properties: JSONObject = {
        "emotion": {"type": "string", "enum": [*emotions]},
        "line": {"type": "string", "description": f"What {name} says aloud"},
    }
    # Short, because it is read anew in every turn.
    request = f"(Answer in JSON: your emotion, the line that {name} says"
    if count:
        properties["player_options"] = {
            "type": "array",
            "description": "Short things that the player might say next",
            "items": {"type": "string"},
            "minItems": count,
            "maxItems": count,
        }
        request += f", {count} short things the player could say back"
    if can_end:
        properties["ends_conversation"] = {"type": "boolean", "description": "True at a goodbye"}
    return Tolerant(closed_object(properties), f"{request}.)")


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


def from_text(text: str, persona: Persona, *, is_whole: bool) -> Said:
    if not is_whole and lines.may_become_tag(text):
        return Said(None, "")
    tag, rest = lines.untagged(text)
    line = (lines.cleaned if is_whole else lines.settled)(rest, persona.name)
    return Said(parse_emotion(tag, persona.default_emotion), line)
