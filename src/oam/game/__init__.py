"""Characters who talk, check the world and act; decisions; generated content."""

from oam.game.content import ContentGenerator
from oam.game.decisions import Decision, DecisionEngine, Option, Question
from oam.game.lines import Emotion, LineDelta, LineReset
from oam.game.memory import Memory
from oam.game.npc import NPC, Reply
from oam.game.options import NPCOptions
from oam.game.paths import WorldError
from oam.game.persona import Persona
from oam.game.world import Change, WorldState

__all__ = [
    "NPC",
    "Change",
    "ContentGenerator",
    "Decision",
    "DecisionEngine",
    "Emotion",
    "LineDelta",
    "LineReset",
    "Memory",
    "NPCOptions",
    "Option",
    "Persona",
    "Question",
    "Reply",
    "WorldError",
    "WorldState",
]
