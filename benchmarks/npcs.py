"""`oam stdio` on real weights: 16 characters taking turns, and decisions side by side."""

import statistics
import tempfile
import time
from pathlib import Path

import click
from halves import QUICK_MODEL
from support.bridge import playing
from support.command import Oam

NAMES = "Ada Bram Cora Dov Edda Finn Greta Hal Ines Jory Kaia Lev Mara Nils Oona Piet"
TRADES = "smith miller baker guard weaver fisher healer scribe"
LINES = ["Good morning.", "How is trade?", "Any news?"]
SITUATIONS = [
    f"You meet {who} at the {where}."
    for who in ("a hungry wolf", "a lost child", "an armed bandit", "a rich merchant")
    for where in ("bridge", "forest's edge")
]


def persona(index):
    name, trade = NAMES.split()[index], TRADES.split()[index % 8]
    return {
        "name": name,
        "role": f"the {trade} of the {('upper', 'lower')[index // 8]} town",
        "personality": "Patient with strangers, short with fools, and fond of gossip.",
        "speakingStyle": "Plain words and short sentences, with a proverb now and then.",
        "backstory": f"{name} came down the river as an orphan, was apprenticed to the old {trade},"
        " and took over the work after the flood of the long winter.",
        "goals": ["pay off the debt to the guild", "find out who steals from the market"],
        "knowledge": ["the east gate closes at dusk", "the duke's tax collector comes next week"],
        "maxSentences": 1,
    }


def talk(game, index, line):
    """The seconds to the first word, and the usage."""
    game.seen.clear()
    start = time.perf_counter()
    number = game.start("npc/talk", npc=str(index), line=line, stream=True)
    while (message := game.next()).get("id") != number:
        if message["params"]["event"]["type"] == "lineDelta":
            break
    return time.perf_counter() - start, game.until(id=number)["result"]["usage"]


def town(game, count, rounds):
    options = {"playerOptionCount": 0, "temperature": 0}
    for index in range(count):
        game("npc/create", npc=str(index), persona=persona(index), options=options)
    game("session/create", prewarm=True)
    for number, line in enumerate(LINES[:rounds]):
        for index in range(count * (number == 2)):
            game("npc/update", npc=str(index), memory={"facts": ["The player is a tinker."]})
        seconds, usages = zip(*(talk(game, index, line) for index in range(count)), strict=True)
        cached, read = (sum(u[key] for u in usages) for key in ("cachedInputTokens", "inputTokens"))
        label = f"turn {number + 1}" + ", after a change of memory" * (number == 2)
        first_word = statistics.median(seconds)
        click.echo(f"  {label}: {cached / read:.0%} cached, first word in {first_word:.2f} s")


def decisions(game):
    requests = [{"situation": text, "options": ["fight", "flee", "talk"]} for text in SITUATIONS]
    game("decision/decide", situation="It rains.", options=["stay", "go"])
    for concurrency in (1, len(requests)):
        # Other names, so that neither run finds the other's prompts in the cache.
        named = [r | {"situation": f"Day {concurrency}. {r['situation']}"} for r in requests]
        start = time.perf_counter()
        results = game("decision/decideMany", requests=named, maxConcurrency=concurrency)["results"]
        took, written = (
            time.perf_counter() - start,
            sum(r["usage"]["outputTokens"] for r in results),
        )
        click.echo(f"8 decisions, {concurrency} at a time: {took:.1f} s, {written} tokens written")


@click.command(help=__doc__)
@click.option("--model", default=QUICK_MODEL, show_default=True)
@click.option("--part", "parts", multiple=True, default=["cached", "uncached", "decisions"])
def main(model, parts):
    work = {
        "cached": (lambda game: town(game, 16, 3), {}),
        "uncached": (lambda game: town(game, 4, 2), {"OAM_MEMORY_CACHE_MB": "0"}),
        "decisions": (decisions, {}),
    }
    with tempfile.TemporaryDirectory() as folder:
        for part in parts:
            click.echo(part)
            run, variables = work[part]
            with playing(Oam(Path(folder)), "--model", model, env=variables) as game:
                run(game)


if __name__ == "__main__":
    main()
