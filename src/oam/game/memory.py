"""What a character remembers of the player, and the tools by which it changes that."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import force_setattr, replace

from oam.core.calls import ToolCall, ToolOutput
from oam.game.options import NPCOptions
from oam.schema.shape import closed_object
from oam.tools.tool import Tool

MAX_RELATIONSHIP = 100
MAX_FACT_CHARS = 300


class Memory(Struct, frozen=True):
    facts: Sequence[str] = ()
    relationship: int = 0
    summary: str | None = None

    def __post_init__(self) -> None:
        force_setattr(self, "facts", tuple(self.facts))
        force_setattr(self, "relationship", _clamped(self.relationship, MAX_RELATIONSHIP))

    @property
    def attitude(self) -> str:
        if self.relationship < -20:
            return "hostile" if self.relationship < -60 else "unfriendly"
        if self.relationship > 20:
            return "trusting" if self.relationship > 60 else "friendly"
        return "neutral"

    @property
    def instructions(self) -> str:
        """The attitude and not the number, so that most changes leave a cached prompt whole."""
        lines = [f"Your attitude to the player: {self.attitude}."]
        lines += [f"Earlier: {self.summary}"] if self.summary else []
        lines += [f"You remember: {'; '.join(self.facts)}"] if self.facts else []
        return "\n".join(lines)


class Notebook:
    """Holds one turn's changes until the turn has succeeded."""

    def __init__(self, memory: Memory, options: NPCOptions) -> None:
        self.memory = memory
        self._options = options

    def tools(self) -> list[Tool]:
        most = self._options.max_relationship_change
        fact = closed_object({"fact": {"type": "string"}})
        delta = {"type": "integer", "description": f"From -{most} (worse) to {most} (better)"}
        change = closed_object({"reason": {"type": "string"}, "delta": delta})
        noting = "Remember something important that the player has told you."
        feeling = "Change how you feel about the player, after real kindness or an insult."
        tools = {
            "rememberFact": ("remember_fact", noting, fact, self._remember),
            "changeRelationship": ("change_relationship", feeling, change, self._change),
        }
        return [Tool(*tools[name]) for name in self._options.memory_tools]

    async def _remember(self, call: ToolCall) -> ToolOutput:
        if not (fact := call.arguments["fact"].strip()):
            return ToolOutput.error("the fact is blank")
        if len(fact) > MAX_FACT_CHARS:
            return ToolOutput.error(
                f"the fact is too long; use at most {MAX_FACT_CHARS} characters"
            )
        if _bare(fact) in map(_bare, self.memory.facts):
            return ToolOutput("You know that already.")
        facts = (*self.memory.facts, fact)
        self.memory = replace(
            self.memory, facts=facts[max(0, len(facts) - self._options.max_facts) :]
        )
        return ToolOutput("Remembered.")

    async def _change(self, call: ToolCall) -> ToolOutput:
        delta = _clamped(int(call.arguments["delta"]), self._options.max_relationship_change)
        relationship = _clamped(self.memory.relationship + delta, MAX_RELATIONSHIP)
        self.memory = replace(self.memory, relationship=relationship)
        return ToolOutput({"relationship": relationship, "attitude": self.memory.attitude})


def _clamped(value: int, limit: int) -> int:
    return max(-limit, min(limit, value))


def _bare(fact: str) -> str:
    return "".join(filter(str.isalnum, fact.lower()))
