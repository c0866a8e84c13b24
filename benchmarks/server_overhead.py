"""What the server itself costs, on the scripted model: requests a second, and time a request."""

import asyncio
import statistics
import time

from served import Connection, asking, request, served

REQUESTS, CLIENTS = 4000, 16
PARAMETERS = {
    "type": "object",
    "properties": {"city": {"type": "string"}, "days": {"type": "integer", "minimum": 1}},
    "required": ["city"],
}
TOOLS = [
    {
        "type": "function",
        "function": {"name": f"tool_{n}", "description": "Look it up.", "parameters": PARAMETERS},
    }
    for n in range(60)
]
LONG = [{"role": role, "content": "Some words. " * 20} for role in ("assistant", "user") * 100]
CASES = {
    "chat": request(asking("Hi")),
    "chat, streamed": request(asking("Hi", stream=True)),
    "chat, 3 tools": request(asking("Hi", tools=TOOLS[:3])),
    "chat, 60 tools": request(asking("Hi", tools=TOOLS)),
    "chat, 200 messages": request({"messages": LONG}),
    "responses": request({"input": "Hi"}, "/v1/responses"),
    "messages": request(asking("Hi", max_tokens=99), "/v1/messages"),
}


async def timed(port, data, count):
    seconds = []
    async with Connection(port) as connection:
        for _ in range(count):
            start = time.perf_counter()
            status, body = await connection.send(data)
            seconds.append(time.perf_counter() - start)
            assert status == 200, body
    return seconds


async def measure(port):
    for label, data in CASES.items():
        alone = await timed(port, data, 500)
        start = time.perf_counter()
        await asyncio.gather(*(timed(port, data, REQUESTS // CLIENTS) for _ in range(CLIENTS)))
        rate = REQUESTS / (time.perf_counter() - start)
        milliseconds = statistics.median(alone) * 1000
        print(f"{label}: {rate:.0f} requests a second; alone, {milliseconds:.2f} ms")


if __name__ == "__main__":
    with served(script={"fallback": {"text": "Hello there."}}) as (port, _):
        asyncio.run(measure(port))
