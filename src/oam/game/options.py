"""How an NPC behaves."""

from collections.abc import Sequence
from typing import Annotated, Literal

from msgspec import Meta, Struct
from msgspec.structs import force_setattr

from oam.core.errors import OamError
from oam.core.json import with_integers
from oam.core.turn import Count, Positive
from oam.game.emotions import check_emotion
from oam.game.paths import parse_path

MEMORY_TOOLS = ("rememberFact", "changeRelationship")
Seconds = Annotated[float, Meta(ge=0, le=86_400)]
Temperature = Annotated[float, Meta(ge=0)]
_LISTS = (
    "unasked_tools",
    "world_readable",
    "world_writable",
    "world_context_paths",
    "emotions",
    "fallback_lines",
)


class NPCOptions(Struct, frozen=True, kw_only=True, rename="camel"):
    reply_format: Literal["automatic", "structured", "text"] = "automatic"
    tool_choice: str = "explicit"
    """auto, none, required, explicit or a tool's name."""
    grounding_tool: str | None = None
    """Called first in every turn."""
    unasked_tools: Sequence[str] = ()
    """Those that the character may use on its own initiative, such as raising an alarm."""
    max_tool_rounds: Count = 2
    max_tool_calls: Count = 6
    world_readable: Sequence[str] = ("",)
    world_writable: Sequence[str] = ()
    world_context_paths: Sequence[str] = ()
    """Summed up in each prompt."""
    memory_tools: Sequence[str] = ()
    """Of `MEMORY_TOOLS`."""
    max_facts: Count = 12
    max_relationship_change: Count = 10
    secrets_unlock_at_relationship: int | None = 50
    """None: the secrets are always in the prompt, marked as guarded."""
    emotions: Sequence[str] = ()
    """Any names. Empty for `EMOTIONS` and the persona's default."""
    player_option_count: Annotated[int, Meta(ge=0, le=4)] = 3
    can_end_conversation: bool = True
    extra_instructions: str | None = None
    compact_after_turns: Count = 8
    """0: never."""
    keep_recent_turns: Count = 2
    fallback_on_guardrail: bool = True
    fallback_lines: Sequence[str] = ()
    temperature: Temperature | None = None
    maximum_response_tokens: Positive | None = None
    bark_maximum_tokens: Positive = 48

    def __post_init__(self) -> None:
        for field in _LISTS:
            if isinstance(getattr(self, field), str):
                raise OamError("usage", f"{field} takes a list, not one string")
        for path in (*self.world_readable, *self.world_writable, *self.world_context_paths):
            parse_path(path)
        for emotion in self.emotions:
            check_emotion(emotion)
        force_setattr(self, "emotions", tuple(dict.fromkeys(self.emotions)))
        force_setattr(self, "memory_tools", memory_tool_names(self.memory_tools))


def memory_tool_names(given: object) -> tuple[str, ...]:
    """From names in either case style, "all", "none", or a bit mask."""
    if type(mask := with_integers(given)) is int and 0 <= mask <= 3:
        return tuple(name for bit, name in enumerate(MEMORY_TOOLS) if mask >> bit & 1)
    listed = given if isinstance(given, list | tuple) else [given]
    names = {str(name).replace("_", "").lower() for name in listed}
    if not names <= {"all", "none", *map(str.lower, MEMORY_TOOLS)}:
        raise OamError(
            "usage", f"'options.memoryTools' takes {', '.join(MEMORY_TOOLS)}, all or none"
        )
    return tuple(name for name in MEMORY_TOOLS if names & {"all", name.lower()})
