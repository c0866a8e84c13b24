"""The bridge over standard input and output, one message a line."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from oam.bridge.bridge import MAX_LINE_BYTES, Bridge
from oam.bridge.models import Settings
from oam.bridge.pipes import Reader, Writer, private_stdout

_LINGER_SECONDS = 0.05
"""After `shutdown`, for requests that were already on their way."""


async def serve(settings: Settings) -> bool:
    """Until `shutdown` or the end of input. False if the output was closed first."""
    writer = Writer(private_stdout())
    bridge, reader = Bridge(writer, settings), Reader(_lines)

    async def take_input() -> None:
        while (line := await reader.next()) is not None:
            bridge.receive(line)
            await asyncio.sleep(0)  # work that need not wait is done before the next line
            await writer.drain()
        await bridge.finish()

    taking = asyncio.create_task(take_input())
    endings = [asyncio.create_task(e.wait()) for e in (bridge.has_shut_down, writer.is_broken)]
    await asyncio.wait([taking, *endings], return_when=asyncio.FIRST_COMPLETED)
    with suppress(TimeoutError):
        await asyncio.wait_for(taking, _LINGER_SECONDS)
    await writer.drain(0)
    return not writer.is_broken.is_set()


def _lines(stream: BinaryIO) -> Iterator[bytes]:
    """Of a line that is too long, only enough to show that."""
    while line := stream.readline(MAX_LINE_BYTES + 1):
        rest = line
        while rest and not rest.endswith(b"\n"):
            rest = stream.readline(2**16)
        yield line
