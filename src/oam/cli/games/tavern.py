"""`oam demo tavern` on the terminal."""

import sys
from collections.abc import Sequence

from oam.agent.blocking import wait_for
from oam.cli.console.printers import preview
from oam.cli.console.terminal import is_terminal, write
from oam.core.events import ToolCallCompleted
from oam.game import NPC, DecisionEngine, Emotion, LineDelta, LineReset, Reply
from oam.game.tavern import CANNED_LINES, OPENING_LINES, STARTING_GOLD, closing_time, open_tavern
from oam.models.model import Model


def play(model: Model, lines: Sequence[str], *, is_canned: bool) -> None:
    mira = open_tavern(model)
    write(f"The Sleeping Stag. Rain beats on the shutters, and you have {STARTING_GOLD} gold.")
    if lines or is_canned or not is_terminal(sys.stdin):
        for line in lines or CANNED_LINES:
            write(f"\nYou: {line}")
            _turn(mira, line)
    else:
        write("Type what you say, or the number of a suggestion. An empty line leaves.")
        wait_for(mira.prewarm())
        suggestions: Sequence[str] = OPENING_LINES
        while line := _typed(suggestions):
            reply = _turn(mira, line)
            if reply.ends_conversation:
                break
            suggestions = reply.player_options or OPENING_LINES[1:]
    mira.close()
    question = closing_time(mira)
    decision = DecisionEngine(model=model).decide_sync(question)
    sureness = "" if decision.confidence is None else f" ({decision.confidence}% sure)"
    write(f"\nClosing time. Mira decides: {decision.option_id}{sureness}")
    write(f"  {decision.reasoning}")


def _typed(suggestions: Sequence[str]) -> str:
    numbered = {str(number): text for number, text in enumerate(suggestions, 1)}
    write("".join(f"\n  {number}. {text}" for number, text in numbered.items()))
    write("You: ", end="")
    line = sys.stdin.buffer.readline().decode(errors="replace").strip()
    if line in numbered:
        write(f"You: {numbered[line]}")
    return numbered.get(line, line)


def _turn(mira: NPC, line: str) -> Reply:
    assert mira.world
    emotion, is_speaking = mira.persona.default_emotion, False
    for event in mira.stream(line):
        match event:
            case ToolCallCompleted(record=record):
                call = f"{record.call.name} {preview(record.call.arguments)}"
                write(f"  [{call} → {preview(record.output)}]")
            case Emotion():
                emotion = event.emotion
            case LineDelta(delta=text) | LineReset(line=text):
                if is_speaking and isinstance(event, LineReset):
                    is_speaking = False
                    write("")
                write(text if is_speaking else f"Mira ({emotion}): {text}", end="")
                is_speaking = True
            case Reply():
                reply = event
    write(f"\n  [gold {mira.world.get('player.gold')}, relationship {reply.relationship:+}]")
    return reply
