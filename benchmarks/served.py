"""Starts `oam serve` for a benchmark, and talks to it with as little overhead as Python allows."""

import asyncio
import json
import os
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path

OAM = str(Path(sys.executable).with_name("oam"))


@contextmanager
def served(*flags, script=None, **variables):
    """Yields the port and the process."""
    with tempfile.TemporaryDirectory() as folder:
        environment = os.environ | variables
        if script is not None:
            environment["OAM_SCRIPT"] = str(Path(folder, "script.json"))
            Path(folder, "script.json").write_text(json.dumps(script))
        command = [OAM, "serve", "--port", "0", *flags]
        log = Path(folder, "log")
        with log.open("wb") as stderr:
            process = subprocess.Popen(
                command, env=environment, stdout=subprocess.PIPE, stderr=stderr
            )
        with process:
            try:
                if not (url := process.stdout.readline().decode()):
                    sys.exit(log.read_text())
                yield int(url.rpartition(":")[2].removesuffix("/v1\n")), process
            finally:
                process.kill()
        if "Traceback" in (text := log.read_text()):
            sys.exit(text[text.index("Traceback") :][:4000])


def request(body=None, path="/v1/chat/completions"):
    data = b"" if body is None else body if isinstance(body, bytes) else json.dumps(body).encode()
    head = f"{'GET' if body is None else 'POST'} {path} HTTP/1.1\r\nHost: localhost\r\n"
    return (
        f"{head}Content-Type: application/json\r\nContent-Length: {len(data)}\r\n\r\n".encode()
        + data
    )


def asking(text, **fields):
    return {"messages": [{"role": "user", "content": text}]} | fields


class Connection:
    def __init__(self, port):
        self._port = port

    async def __aenter__(self):
        self._reader, self.writer = await asyncio.open_connection("127.0.0.1", self._port)
        return self

    async def __aexit__(self, *_):
        self.writer.close()

    async def leave(self, data, chance, *, is_cut):
        """Sends the request, or a part of it, and waits a moment for nothing."""
        self.writer.write(data[: chance.randrange(len(data)) if is_cut else None])
        await asyncio.sleep(chance.random() ** 4 / 10)

    async def send(self, data):
        """The status and the body."""
        self.writer.write(data)
        head = await self._reader.readuntil(b"\r\n\r\n")
        status, length = int(head[9:12]), head.lower().partition(b"content-length: ")[2]
        if length:
            return status, await self._reader.readexactly(int(length.partition(b"\r")[0]))
        body = b""
        while size := int(await self._reader.readline(), 16):
            body += (await self._reader.readexactly(size + 2))[:-2]
        await self._reader.readline()
        return status, body
