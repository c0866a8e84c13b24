"""`oam stdio` on the scripted model: a tool's round trip, and many sessions at once."""

import statistics
import tempfile
import time
from pathlib import Path

from support.bridge import playing, scripted
from support.command import Oam, calls

TURNS, SESSIONS, DELAY_MS = 500, 64, 500
TOOLS = [{"name": "lamp", "description": "Light the lamp."}]


def round_trip(game, label, between):
    steps = [calls("lamp"), {"text": "Lit."}] * TURNS
    session = game("session/create", tools=TOOLS, model=scripted(*steps))["session"]
    seconds = []
    for _ in range(TURNS):
        start = time.perf_counter()
        game("session/respond", session=session, prompt="Light it.")
        seconds.append(time.perf_counter() - start)
        game(between, session=session)
        game.seen.clear()
    game("session/delete", session=session)
    print(f"a turn with one call, {label}: {statistics.median(seconds) * 1000:.2f} ms")


def at_once(game):
    model = scripted(calls("lamp") | {"delayMs": DELAY_MS}, {"template": "{prompt}"})
    names = [game("session/create", tools=TOOLS, model=model)["session"] for _ in range(SESSIONS)]
    start = time.perf_counter()
    asked = {game.start("session/respond", session=name, prompt=name): name for name in names}
    right = sum(game.until(id=number)["result"]["text"] == name for number, name in asked.items())
    took = time.perf_counter() - start
    print(f"{right} of {SESSIONS} sessions, each waiting {DELAY_MS} ms: {took:.2f} s")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, playing(Oam(Path(folder)), script=[]) as game:
        game.tools["lamp"] = lambda: {"result": {"output": "lit"}}
        round_trip(game, "no history", "session/reset")
        round_trip(game, f"up to {TURNS} turns of history", "ping")
        at_once(game)
