"""How a server is reached, with a bound on all that it can send."""

import asyncio
import os
import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any

import anyio
import httpx2
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.message import SessionMessage
from mcp.types import jsonrpc_message_adapter

from oam.core.hosts import is_loopback
from oam.core.json import loads
from oam.tools.mcp.servers import Local
from oam.tools.processes import Child

MAX_MESSAGE_BYTES = 10 * 2**20
_TOO_LARGE = f"it sent a message of over {MAX_MESSAGE_BYTES >> 20} MiB"
_BASICS = r"PATH|HOME|TMPDIR|LANG|VIRTUAL_ENV|LC_.*|PYTHON.*"
_PROXIES = r"(?:HTTPS?|ALL|NO)_PROXY|NPM_CONFIG_(?:HTTPS_|NO)?PROXY|NODE_USE_ENV_PROXY"
_CERTIFICATES = (
    r"SSL_CERT_(?:FILE|DIR)|.*_CA_BUNDLE|NODE_EXTRA_CA_CERTS|NODE_USE_SYSTEM_CA|NPM_CONFIG_CAFILE"
    r"|(?:PIP|DENO)_CERT|GIT_SSL_CAINFO|UV_NATIVE_TLS"
)
_INHERITED = re.compile(rf"(?!.*(?:TOKEN|KEY|SECRET))(?:{_BASICS}|{_PROXIES}|{_CERTIFICATES})")
_GRACE_SECONDS = 2
_LAST_WORDS_BYTES = 400
_UNREAD_MESSAGES = 4096

Streams = tuple[Any, Any]


class Pipes(Child):
    """The SDK's own transport would buffer an endless line, and pass on more of the environment."""

    def __init__(self, server: Local) -> None:
        super().__init__()
        self.last_words = b""
        """The end of its stderr, or why we hung up."""
        self._server = server
        self._line = bytearray()
        self._received, self._incoming = anyio.create_memory_object_stream[SessionMessage](
            _UNREAD_MESSAGES
        )

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Streams]:
        inherited = {k: v for k, v in os.environ.items() if _INHERITED.fullmatch(k.upper())}
        outgoing, unsent = anyio.create_memory_object_stream[SessionMessage](0)

        async def write(stdin: asyncio.WriteTransport) -> None:
            async for item in unsent:
                text = item.message.model_dump_json(by_alias=True, exclude_unset=True)
                if not stdin.is_closing():
                    stdin.write(text.encode() + b"\n")

        with self._received, self._incoming, outgoing, unsent:
            server = self._server
            env = {k: v for k, v in (inherited | server.env).items() if v is not None}
            await self.start(server.argv, server.cwd, env)
            writer = asyncio.create_task(write(self.stdin))
            try:
                yield self._incoming, outgoing
            finally:
                writer.cancel()
                self.stdin.close()
                await self.end(_GRACE_SECONDS)

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        if fd == 2:
            self.last_words = (self.last_words + data)[-_LAST_WORDS_BYTES:]
            return
        *ends, rest = data.split(b"\n")
        for end in ends:
            line, self._line = self._line + end, bytearray()
            if b"jsonrpc" in line:  # servers print other things too
                self._receive(line.decode("utf-8-sig", errors="replace"))
        self._line += rest
        if len(self._line) > MAX_MESSAGE_BYTES:
            self._line, self.last_words = bytearray(), _TOO_LARGE.encode()
            self._received.close()

    def _receive(self, line: str) -> None:
        unwanted = (
            ValueError,
            anyio.WouldBlock,
            anyio.ClosedResourceError,
            anyio.BrokenResourceError,
        )
        with suppress(*unwanted):
            message = jsonrpc_message_adapter.validate_python(loads(line, last_key_wins=True))
            self._received.send_nowait(SessionMessage(message))

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._received.close()


class Http:
    def __init__(self, url: str, headers: dict[str, str]) -> None:
        self.last_words = b""
        """The status of a refusal, which the SDK's error leaves out."""
        self._url = url
        self._headers = headers | {"Accept-Encoding": "identity"}

    @asynccontextmanager
    async def streams(self) -> AsyncIterator[Streams]:
        client = httpx2.AsyncClient(
            headers=self._headers,
            timeout=None,
            trust_env=not is_loopback(httpx2.URL(self._url).host),
            event_hooks={"response": [self._watch]},
        )
        async with (
            client,
            streamable_http_client(
                self._url,
                http_client=client,
                max_sse_event_size=MAX_MESSAGE_BYTES,
                keep_open_on_network_error=True,
            ) as streams,
        ):
            yield streams

    async def _watch(self, response: httpx2.Response) -> None:
        if response.request.method == "POST":
            self.last_words = b"HTTP %d" % response.status_code if response.is_error else b""
            assert isinstance(response.stream, httpx2.AsyncByteStream)
            response.stream = _Bounded(response.stream)


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream) -> None:
        self._stream = stream

    async def __aiter__(self) -> AsyncIterator[bytes]:
        room = MAX_MESSAGE_BYTES
        async for part in self._stream:
            if (room := room - len(part)) < 0:
                raise httpx2.ReadError(_TOO_LARGE)
            yield part

    async def aclose(self) -> None:
        await self._stream.aclose()
