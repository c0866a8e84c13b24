"""`oam stdio` on real weights: 16 characters taking turns, and decisions side by side.

`--part peer` sets the time to the first word against llama-server's, on the same file and threads.
Both get the same instructions and schema. The characters have no tools, which llama-server does
not take together with a schema.
"""

import json
import re
import statistics
import tempfile
import time
from pathlib import Path

import click
import httpx2
import msgspec
from halves import DEFAULT_MODEL, QUICK_MODEL
from support import peers
from support.bridge import playing
from support.command import Oam
from support.downloads import built_llama_server

from oam.engine.machine import thread_count
from oam.game import Memory, NPCOptions, Persona, replies
from oam.store.locate import obtain

NAMES = "Ada Bram Cora Dov Edda Finn Greta Hal Ines Jory Kaia Lev Mara Nils Oona Piet"
TRADES = "smith miller baker guard weaver fisher healer scribe"
PARTS = ("cached", "uncached", "decisions", "peer")
LINES = ["Good morning.", "How is trade?", "Any news?"]
LINE_HAS_BEGUN = re.compile(r'"line"\s*:\s*"[^"]')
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


class PeerCharacter:
    """Its history holds each reply as written, so that the server finds all of it cached."""

    def __init__(self, url, index):
        who, options = msgspec.convert(persona(index), Persona), NPCOptions()
        form = replies.form_rule(who, options, is_text=False)
        instructions = "\n".join([who.instructions, form, Memory().instructions])
        self._url = f"{url}/chat/completions"
        self._schema = replies.reply_schema(who, options, "")
        self._messages = [{"role": "system", "content": instructions}]

    def talk(self, line):
        """The seconds to the first word, or None if there is none."""
        self._messages.append({"role": "user", "content": f"Player: {line}"})
        form = {"type": "json_schema", "json_schema": {"schema": self._schema.document}}
        body = {"messages": self._messages, "response_format": form, "stream": True}
        body |= {"temperature": 0, "max_tokens": 512}
        text, seconds = "", None
        with httpx2.Client(trust_env=False, timeout=600) as client:
            start = time.perf_counter()
            with client.stream("POST", self._url, json=body) as response:
                for event in response.raise_for_status().iter_lines():
                    if event.startswith("data: {"):
                        text += json.loads(event[6:])["choices"][0]["delta"].get("content") or ""
                    if seconds is None and LINE_HAS_BEGUN.search(text):
                        seconds = time.perf_counter() - start
        self._messages.append({"role": "assistant", "content": text})
        return seconds


def against_the_peer(game, model, count, pause):
    """Turn about. `pause` follows each reply of either, as a player reads it."""
    flags = f"--threads {thread_count()} --ctx-size 8192 --reasoning off".split()
    with peers.llama_server(built_llama_server(), obtain(model)[1], *flags) as (url, _):
        theirs = [PeerCharacter(url, index) for index in range(count)]
        for index in range(count):
            game("npc/create", npc=str(index), persona=persona(index))
        for number, line in enumerate(LINES, 1):
            pairs = []
            for index in range(count):
                ours, _ = talk(game, index, line)
                time.sleep(pause)
                peers_ = theirs[index].talk(line)
                time.sleep(pause)
                if peers_ is None:
                    raise click.ClickException("llama-server wrote no line")
                pairs.append((ours, peers_))
                click.echo(f"    {index + 1} of {count}: {ours:.2f} s against {peers_:.2f}")
            ours, peers_ = map(statistics.median, zip(*pairs, strict=True))
            click.echo(f"  turn {number}: {ours:.2f} s against {peers_:.2f}, {peers_ / ours:.2f}x")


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
@click.option("--model", help=f"[default: {DEFAULT_MODEL} for the peer, or else {QUICK_MODEL}]")
@click.option("--part", "parts", type=click.Choice(PARTS), multiple=True, default=PARTS[:3])
@click.option("--characters", "count", type=click.IntRange(1, 16), default=16, show_default=True)
@click.option("--pause", default=2.0, show_default=True, help="Seconds between the peer's turns.")
def main(model, parts, count, pause):
    model = model or (DEFAULT_MODEL if "peer" in parts else QUICK_MODEL)
    work = {
        "peer": (lambda game: against_the_peer(game, model, count, pause), {}),
        "cached": (lambda game: town(game, count, 3), {}),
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
