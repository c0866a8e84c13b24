"""Who a character is."""

from collections.abc import Sequence
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import force_setattr

from oam.core.errors import OamError
from oam.game.emotions import check_emotion


class Persona(Struct, frozen=True, rename="camel"):
    name: Annotated[str, Meta(pattern=r"\S")]
    role: str = ""
    personality: str = ""
    speaking_style: str = ""
    backstory: str = ""
    goals: Sequence[str] = ()
    knowledge: Sequence[str] = ()
    secrets: Sequence[str] = ()
    """Never part of `instructions`: the NPC adds them when they are unlocked."""
    default_emotion: str = "neutral"
    max_sentences: Annotated[int, Meta(ge=1)] = 2

    def __post_init__(self) -> None:
        if not self.name.strip():
            raise OamError("usage", "a persona needs a name")
        check_emotion(self.default_emotion)
        for field in ("goals", "knowledge", "secrets"):
            given = getattr(self, field)
            force_setattr(self, field, (given,) if isinstance(given, str) else tuple(given))

    @property
    def outline(self) -> str:
        """Name, role, personality and goals."""
        return self._described({"Personality": self.personality, "Goals": "; ".join(self.goals)})

    @property
    def instructions(self) -> str:
        traits = {
            "Personality": self.personality,
            "How you speak": self.speaking_style,
            "Your past": self.backstory,
            "Goals": "; ".join(self.goals),
            "You know": "; ".join(self.knowledge),
        }
        length = "one sentence" if self.max_sentences == 1 else f"{self.max_sentences} sentences"
        return (
            f"{self._described(traits)}\nStay in character: say only your own words to the player,"
            f" in the player's language and in at most {length}."
            " Never make up facts, names or prices."
        )

    def _described(self, traits: dict[str, str]) -> str:
        who = ", ".join(filter(None, [self.name.strip(), self.role.strip()]))
        lines = (f"{label}: {text.strip()}" for label, text in traits.items() if text.strip())
        return "\n".join([f"You are {who}.", *lines])
