"""Tokens a second for one client and for four at once, and how fast /health answers meanwhile."""

import asyncio
import json
import statistics
import time

import click
from served import Connection, asking, request, served

TOPICS = ["a lighthouse", "a night train", "an old map", "a beekeeper"]


async def write(port, topics, tokens):
    written = 0
    async with Connection(port) as connection:
        for topic in topics:
            body = asking(f"Tell a long story about {topic}.", max_tokens=tokens, seed=1)
            _, reply = await connection.send(request(body))
            written += json.loads(reply)["usage"]["completion_tokens"]
    return written


async def rate(*clients):
    start = time.perf_counter()
    return sum(await asyncio.gather(*clients)) / (time.perf_counter() - start)


async def probe(port, seconds):
    async with Connection(port) as connection:
        while True:
            start = time.perf_counter()
            await connection.send(request(path="/health"))
            seconds.append(time.perf_counter() - start)
            await asyncio.sleep(0.1)


async def measure(port, tokens):
    one = await rate(write(port, TOPICS, tokens))
    seconds = []
    probing = asyncio.create_task(probe(port, seconds))
    others = [
        f"{topic} in winter" for topic in TOPICS
    ]  # so that neither run finds the other's cache
    four = await rate(*(write(port, [topic], tokens) for topic in others))
    probing.cancel()
    print(f"one client: {one:.1f} tokens a second; four: {four:.1f}, {four / one:.2f}x")
    median, worst = statistics.median(seconds) * 1000, max(seconds) * 1000
    print(f"/health under load: median {median:.1f} ms, worst {worst:.1f} ms")


@click.command(help=__doc__)
@click.option("--model", default="HuggingFaceTB/SmolLM2-1.7B-Instruct", show_default=True)
@click.option("--tokens", default=150, show_default=True)
def main(model, tokens):
    with served("--model", model) as (port, _):
        asyncio.run(measure(port, tokens))


if __name__ == "__main__":
    main()
