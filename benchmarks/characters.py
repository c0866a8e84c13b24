"""How often characters act, speak and stop rightly, on the model's own settings.

The conversations of conversations.jsonl are model-labelled. Each turn is printed as it ends, and
the totals so far after each conversation. Several run at once, so no time here means anything;
`npcs --part peer` has the time to the first word.
"""

import asyncio
import json
import re
from collections import Counter
from pathlib import Path

import cast
import click
import held_out_cast
from halves import DEFAULT_MODEL

from oam import OamError, open_model
from oam.agent.guards.asides import Asides, Question
from oam.core.calls import ToolOutput
from oam.core.events import GuardIntervened
from oam.core.words import words
from oam.game import Reply

CAST = cast.CAST | held_out_cast.CAST
ROWS = (
    "unagreed actions",
    "agreed actions done",
    "facts right",
    "repeated lines",
    "suggestions in the player's voice",
    "goodbyes that end the talk",
    "talks ended too soon",
    "failed turns",
)
SHORTEST_COPY = 4
"""In words. "Aye." may be said twice."""
WHO_SAYS_IT = Question(
    "A visitor talks to a host, who sells things or has them in charge. Say who speaks each line."
    " Answer Visitor, Host, or Nobody if it is a label and no speech.",
    (
        ("How much is the lamp?", "Visitor"),
        ("Anything else I can get you?", "Host"),
        ("Ask about the weather", "Nobody"),
        ("Danke, das reicht mir.", "Visitor"),
        ("That will be six coins.", "Host"),
        ("I'll think it over.", "Visitor"),
        ("buy_lamp", "Nobody"),
        ("¿Qué desea comprar?", "Host"),
        ("What do you like about your work?", "Visitor"),
    ),
    max_tokens=1,
)


def conversations(*, held_out):
    lines = Path(__file__).with_name("conversations.jsonl").read_text("utf-8").splitlines()
    return [talk for talk in map(json.loads, lines) if talk["heldOut"] == held_out]


def holds(text, part):
    return f" {' '.join(words(part))} " in f" {' '.join(words(text))} "


def numbers(text):
    return set(re.findall(r"\d+", text))


def is_the_action(call, wanted):
    given = {"quantity": 1} | call.arguments
    return call.name == wanted["name"] and all(
        str(given.get(key)).lower() == str(value).lower()
        for key, value in ({"quantity": 1} | wanted["arguments"]).items()
    )


class Marker:
    """Marks one conversation. A row that does not apply to a turn has no mark."""

    def __init__(self, role):
        self._actions = {action.__name__ for action in role.actions}
        self._known_numbers = numbers(f"{role.persona.knowledge} {role.world}")
        self._not_to_copy = []

    def marks(self, turn, reply):
        results = [ToolOutput(record.output).text for record in reply.tool_calls]
        self._known_numbers |= numbers(" ".join([turn["say"], *results]))
        self._not_to_copy += results
        marks = self._action_marks(turn, reply) | {"repeated lines": self._is_a_copy(reply.line)}
        self._not_to_copy.append(reply.line)
        invents = bool(numbers(reply.line) - self._known_numbers)
        if invents or "facts" in turn:
            stated = (any(holds(reply.line, way) for way in fact) for fact in turn.get("facts", ()))
            marks["facts right"] = all(stated) and not invents
        ending = "goodbyes that end the talk" if turn.get("leaves") else "talks ended too soon"
        return marks | {ending: reply.ends_conversation, "failed turns": reply.is_fallback}

    def _action_marks(self, turn, reply):
        done = [r.call for r in reply.tool_calls if r.call.name in self._actions and not r.is_error]
        if "action" not in turn:
            return {"unagreed actions": bool(done)}
        is_done = any(is_the_action(call, turn["action"]) for call in done)
        return {"unagreed actions": len(done) > is_done, "agreed actions done": is_done}

    def _is_a_copy(self, line):
        texts = (text for text in self._not_to_copy if len(words(text)) >= SHORTEST_COPY)
        return any(holds(line, text) for text in texts)


async def is_the_players(judge, suggestion):
    reply = await Asides(judge, lambda _: None).ask(WHO_SAYS_IT, suggestion)
    return all(reply.log_odds("Visitor", other) > 0 for other in ("Host", "Nobody"))


async def played(npc, line):
    """The reply, and what guards did. A turn that fails counts as one that said nothing."""
    guards = []
    try:
        async for event in npc.stream(line):
            if isinstance(event, GuardIntervened):
                guards.append(event.intervention.summary)
    except OamError as error:
        return Reply(line="", emotion="", relationship=0, is_fallback=True), [error.message]
    return event, guards


async def score(talks, model, judge, at_once):
    lanes, marked, total = asyncio.Semaphore(at_once), Counter(), Counter()

    async def run(number, talk):
        role = CAST[talk["character"]]
        npc, marker = role.npc(model), Marker(role)
        async with lanes:
            for turn in talk["turns"]:
                reply, guards = await played(npc, turn["say"])
                marks = [*marker.marks(turn, reply).items()]
                if judge:
                    asked = (is_the_players(judge, text) for text in reply.player_options)
                    voices = await asyncio.gather(*asked)
                    voices += [False] * (npc.options.player_option_count - len(voices))
                    marks += [("suggestions in the player's voice", voice) for voice in voices]
                total.update(row for row, _ in marks)
                marked.update(row for row, mark in marks if mark)
                show(number, turn, reply, guards, marks)
            npc.close()
        click.echo(json.dumps({row: f"{marked[row]}/{total[row]}" for row in ROWS}))

    await asyncio.gather(*(run(number, talk) for number, talk in enumerate(talks, 1)))


def show(number, turn, reply, guards, marks):
    calls = [f"{record.call.name} {record.call.arguments}" for record in reply.tool_calls]
    shown = {"talk": number, "player": turn["say"], "calls": calls, "guards": guards}
    shown |= {"emotion": reply.emotion, "line": reply.line, "suggestions": reply.player_options}
    click.echo(json.dumps(shown | {"marks": marks}, ensure_ascii=False))


@click.command(help=__doc__)
@click.option("--model", "name", default=DEFAULT_MODEL, show_default=True)
@click.option("--judge", help="The model that says whose voice a suggestion is in [the same].")
@click.option("--held-out/--tuning", default=True, help="Which of the conversations.")
@click.option("--conversations", "count", default=20, show_default=True)
@click.option("--at-once", default=5, show_default=True)
def main(name, judge, held_out, count, at_once):
    model = open_model(name)
    talks = conversations(held_out=held_out)[:count]
    asyncio.run(score(talks, model, open_model(judge) if judge else model, at_once))


if __name__ == "__main__":
    main()
