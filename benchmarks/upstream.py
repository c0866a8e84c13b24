"""What `oam serve` adds in front of another server, here a scripted `oam serve`."""

import asyncio
import statistics
import time

from served import Connection, asking, request, served
from server_overhead import TOOLS, timed

STREAMS, DELAY_MS = 200, 1000
CASES = {
    "chat": request(asking("Hi")),
    "chat, streamed": request(asking("Hi", stream=True)),
    "chat, 3 tools": request(asking("Hi", tools=TOOLS[:3])),
}


def in_front_of(port):
    return served("--model", f"http://127.0.0.1:{port}/v1")


async def added(direct, through):
    for label, data in CASES.items():
        alone, behind = [statistics.median(await timed(p, data, 500)) for p in (direct, through)]
        print(f"{label}: {alone * 1000:.2f} ms direct, {(behind - alone) * 1000:.2f} ms more")


async def streams(port):
    async def one(number):
        async with Connection(port) as connection:
            status, body = await connection.send(request(asking(f"<{number}>", stream=True)))
        return status == 200 and f"<{number}>".encode() in body

    start = time.perf_counter()
    right = sum(await asyncio.gather(*map(one, range(STREAMS))))
    print(
        f"{right} of {STREAMS} streams of {DELAY_MS} ms each: {time.perf_counter() - start:.2f} s"
    )


if __name__ == "__main__":
    quick = {"fallback": {"text": "Hello there."}}
    with served(script=quick) as (upstream, _), in_front_of(upstream) as (front, _):
        asyncio.run(added(upstream, front))
    slow = {"fallback": {"template": "{prompt}", "chunks": 1, "delayMs": DELAY_MS}}
    with (
        served("--max-concurrent", str(STREAMS), script=slow) as (upstream, _),
        in_front_of(upstream) as (front, _),
    ):
        asyncio.run(streams(front))
