"""The bridge as the C library's child process: `python -m oam.bridge.embedded`.

In come frames: `TICKET TIMEOUT_MS LENGTH`, a newline and that many bytes. Out go lines:
`TICKET MESSAGE`. Ticket 0 is the callback; any other is a blocking call, and gets one line.
"""

import asyncio
import os
import signal
from collections.abc import Iterator
from typing import BinaryIO

from oam.bridge.bridge import MAX_LINE_BYTES, Bridge
from oam.bridge.errors import RpcError
from oam.bridge.models import Settings
from oam.bridge.pipes import Reader, Writer, private_stdout
from oam.core.errors import OamError
from oam.core.logs import log_to_stderr


async def serve() -> None:
    writer = Writer(private_stdout(), prefix=b"0 ")
    bridge, reader = Bridge(writer, Settings()), Reader(_frames)
    blocking_calls = 0
    while frame := await reader.next():
        ticket, _, line = frame
        if ticket:
            blocking_calls += 1
            _call(bridge, writer, frame, f"local-{blocking_calls}")
        else:
            bridge.receive(line)
        await asyncio.sleep(0)
        await writer.drain()
    os._exit(0)  # the handle is destroyed, so nothing more may be said


def _call(bridge: Bridge, writer: Writer, frame: tuple[int, int, bytes], local_id: str) -> None:
    ticket, timeout_ms, line = frame
    defaults = {"jsonrpc": "2.0", "id": local_id}
    request = bridge.receive(line, lambda reply: writer.send(reply, b"%d " % ticket), defaults)
    if request and (task := request.task) and timeout_ms > 0:

        def expire() -> None:
            request.when_cancelled = RpcError("timeout", f"no response within {timeout_ms} ms")
            task.cancel()

        timer = asyncio.get_running_loop().call_later(timeout_ms / 1000, expire)
        task.add_done_callback(lambda _: timer.cancel())


def _frames(stream: BinaryIO) -> Iterator[tuple[int, int, bytes]]:
    while head := stream.readline():
        ticket, timeout_ms, length = map(int, head.split())
        line = stream.read(min(length, MAX_LINE_BYTES + 1))
        length -= len(line)
        while length and (skipped := stream.read(min(length, 2**16))):
            length -= len(skipped)
        yield ticket, timeout_ms, line


if __name__ == "__main__":
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is the game's to handle
    level = os.environ.get("OAM_BRIDGE_LOG", "").lower()
    log_to_stderr(level if level in ("debug", "info", "warning", "error") else "critical")
    try:
        asyncio.run(serve())
    except OamError as error:
        raise SystemExit(f"oam: {error}") from None
