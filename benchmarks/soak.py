"""Many requests, mixed with disconnects, time-outs and malformed bodies. Fails on a leak.

Each conversation holds a number of its own, and no reply may hold another's.
"""

import asyncio
import json
import os
import random
import re
import sys
from collections import Counter

import click
import mixing
import psutil
from served import Connection, asking, request, served

CLIENTS = 16
GROWTH_MB = {False: 8, True: 40}  # allowed over the second half, by whether the model is real
PATHS = ("/v1/chat/completions", "/v1/responses", "/v1/messages")
TOOL = {"type": "function", "function": {"name": "note", "description": "Note a number."}}
MALFORMED = (
    b'{"messages": [',
    b"\xff\xfe",
    b'{"messages": 7}',
    b"[" * 5000,
    b'{"messages": [{"role": "tool"}]}',
)


def text_in(value):
    if isinstance(value, dict):
        strings = (
            v
            for key, v in value.items()
            if key in ("content", "text", "delta") and isinstance(v, str)
        )
        return "".join([*strings, *map(text_in, value.values())])
    return "".join(map(text_in, value)) if isinstance(value, list) else ""


async def one(port, chance, number):
    kind = chance.choices(
        ["plain", "stream", "tools", "leave", "half", "malformed", "long"], [8, 6, 2, 3, 1, 2, 0.3]
    )[0]
    prompt = f'Repeat this exactly: "code {number}"' + " And again." * 600 * (kind == "long")
    body = asking(prompt, input=prompt, max_tokens=16, max_output_tokens=16, temperature=0)
    body |= {"stream": kind == "stream" or (kind == "leave" and chance.random() < 0.5)}
    data = (
        request(body | {"tools": [TOOL]})
        if kind == "tools"
        else request(body, chance.choice(PATHS))
    )
    async with Connection(port) as connection:
        if kind in ("leave", "half"):
            await connection.leave(data, chance, is_cut=kind == "half")
            return kind
        if kind == "malformed":
            data = request(chance.choice(MALFORMED), chance.choice(PATHS))
        status, reply = await asyncio.wait_for(connection.send(data), 120)
    assert status in ((400,) if kind == "malformed" else (200, 504)), reply
    documents = re.findall(rb"^data: (\{.*)$", reply, re.MULTILINE) or [reply]
    numbers = set(re.findall(r"code (\d{6})", text_in([*map(json.loads, documents)])))
    assert numbers <= {str(number)}, f"{number} was answered with {numbers}"
    return f"{status}, repeats its own number" if numbers else str(status)


async def fill_the_window(port):
    """The context takes its memory as it fills."""
    async with Connection(port) as connection:
        filling = request(asking(" And again." * 660, max_tokens=1))
        while (await connection.send(filling))[0] == 504:
            pass


async def state_of(port, process):
    """Once all is quiet, and no model is in memory."""
    await asyncio.sleep(3)
    async with Connection(port) as connection:
        for model in json.loads((await connection.send(request(path="/api/ps")))[1])["models"]:
            unloading = {"model": model["name"], "keep_alive": 0}
            await connection.send(request(unloading, "/api/generate"))
        await asyncio.sleep(1)
        health = json.loads((await connection.send(request(path="/health")))[1])
        return (
            health["active_requests"] + health["queued_requests"],
            process.num_fds(),
            process.memory_info().rss >> 20,
        )


async def measure(port, process, count, prepare, one, growth_mb):
    chance, counts, peak_mb = random.Random(1), Counter(), 0

    async def client(numbers):
        nonlocal peak_mb
        while numbers:
            counts[await one(port, chance, numbers.pop())] += 1
            peak_mb = max(peak_mb, process.memory_info().rss >> 20)

    await prepare(port)
    numbers, states = chance.sample(range(10**5, 10**6), count), []
    for part in ([], numbers[::2], numbers[1::2]):
        await asyncio.gather(*(client(part) for _ in range(CLIENTS)))
        states.append(await state_of(port, process))
    click.echo(dict(counts))
    for label, (slots, descriptors, megabytes) in zip(
        ("start", "half-way", "end"), states, strict=True
    ):
        click.echo(f"{label}: {slots} slots held, {descriptors} descriptors, {megabytes} MB")
    click.echo(f"at most {peak_mb} MB")
    is_steady = all(state[:2] == states[0][:2] for state in states)
    return is_steady and states[2][2] - states[1][2] <= growth_mb, peak_mb


def soak_one_model(model, count):
    echo = {"template": "{prompt}"}
    steps = [echo | {"delayMs": 9000 if n % 97 == 0 else n % 3} for n in range(count)]
    flags = (
        ("--model", model, "--context-size", "2048", "--timeout", "4")
        if model
        else ("--timeout", "0.3")
    )
    with served(*flags, script=None if model else steps) as (port, process):
        work = count, fill_the_window, one, GROWTH_MB[bool(model)]
        is_clean, _ = asyncio.run(measure(port, psutil.Process(process.pid), *work))
    return is_clean


def soak_three_models(count):
    mix = mixing.Mix()
    with mixing.served_with_three_models() as (port, process):
        work = count, mix.prepare, mix.one, GROWTH_MB[False]
        is_clean, peak_mb = asyncio.run(measure(port, psutil.Process(process.pid), *work))
    click.echo(f"models counted for at most {mix.most_loaded_mb} MB of {mixing.BUDGET_MB}")
    return is_clean and max(peak_mb, mix.most_loaded_mb) <= mixing.BUDGET_MB


@click.command(help=__doc__)
@click.option("--model", help="A real model; the scripted one by default.")
@click.option("--mix", is_flag=True, help="Three tiny models, with unloads and room for two.")
@click.option("--requests", "count", default=10_000, show_default=True)
def main(model, mix, count):
    if model and mix:
        raise click.UsageError("--mix has models of its own")
    os.environ["OAM_MEMORY_CACHE_MB"] = "16"  # else filling the prefix cache looks like a leak
    sys.exit(not (soak_three_models(count) if mix else soak_one_model(model, count)))


if __name__ == "__main__":
    main()
