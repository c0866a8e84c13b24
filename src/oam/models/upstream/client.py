"""Sends chat completions over pooled connections, and reads their replies as they come."""

import asyncio
import weakref
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing

import httpx2
import msgspec

from oam.core.errors import OamError, Refused
from oam.core.json import JSONObject, loads
from oam.core.notices import tell_once
from oam.models.upstream.address import CONNECT_SECONDS, Address
from oam.models.upstream.errors import (
    garbled,
    status_error,
    stream_error,
    transport_error,
)
from oam.models.upstream.reply import Chunk, Reply

MAX_REPLY_BYTES = 64 * 2**20
_IDLE_CONNECTIONS = 32
_CHUNK = msgspec.json.Decoder(Chunk)
# Fields that some servers refuse by name, and what to send in their place.
_DISPENSABLE = {
    "stream_options": None,
    "parallel_tool_calls": None,
    "top_k": None,
    "max_tokens": "max_completion_tokens",
}
_LIMITS = {"max_tokens", "max_completion_tokens"}

_Pools = dict[asyncio.AbstractEventLoop, tuple[httpx2.AsyncClient, object]]


class Client:
    def __init__(self, address: Address, model: str) -> None:
        self._address = address
        self._url = httpx2.URL(address.url("chat/completions"))
        self._fixed = {"model": model, "stream": True, "stream_options": {"include_usage": True}}
        self._refused_fields: set[str] = set()
        self._pools: _Pools = {}
        self.close = weakref.finalize(self, self._pools.clear)

    async def complete(self, body: JSONObject, reply: Reply) -> AsyncGenerator[None]:
        """Fills `reply`, yielding at each chunk. Closing hangs up, which stops the server too."""
        try:
            response = await self._accepted(self._fixed | body)
            try:
                async with aclosing(self._documents(response)) as documents:
                    async for document in documents:
                        reply.add(self._chunk(document))
                        yield
            finally:
                await response.aclose()
        except (httpx2.HTTPError, TimeoutError) as error:
            raise transport_error(self._address, error) from None
        if reply.refusal:
            raise OamError("refusal", self._address.redacted(reply.refusal))
        if reply.finish_reason == "content_filter":
            raise OamError("guardrail_violation", f"{self._address.base} filtered the answer")
        if reply.finish_reason is None:
            raise garbled(self._address, "it ends before the answer does")

    async def _accepted(self, body: JSONObject) -> httpx2.Response:
        for name in self._refused_fields & body.keys():
            value = body.pop(name)
            body |= {other: value} if (other := _DISPENSABLE[name]) else {}
        response = await self._send(body)
        if response.is_success:
            return response
        try:
            content = await self._whole(response)
        finally:
            await response.aclose()
        wait = response.headers.get("Retry-After")
        error = status_error(self._address, response.status_code, content, wait)
        named = {name for name in _DISPENSABLE if (_DISPENSABLE[name] or name) in error.message}
        if isinstance(error, Refused) and named & body.keys():
            self._refused_fields |= named
            if "top_k" in named:
                tell_once(f"{self._address.base} refuses top_k, so it samples without")
            return await self._accepted(body)
        # vLLM wants room for all of the limit. Without one, the rest of the window is the limit.
        if error.code == "context_size_exceeded" and _LIMITS & body.keys():
            return await self._accepted({k: v for k, v in body.items() if k not in _LIMITS})
        raise error

    async def _send(self, body: JSONObject) -> httpx2.Response:
        pool = await self._pool()
        request = pool.build_request("POST", self._url, content=msgspec.json.encode(body))
        async with asyncio.timeout(self._address.silence_seconds):
            try:
                return await pool.send(request, stream=True)
            except httpx2.RemoteProtocolError, httpx2.ReadError, httpx2.WriteError:
                return await pool.send(request, stream=True)  # an idle connection had been closed

    async def _documents(self, response: httpx2.Response) -> AsyncGenerator[str | bytes]:
        if "event-stream" not in response.headers.get("Content-Type", ""):
            yield await self._whole(response)
            return
        events: AsyncIterator[httpx2.ServerSentEvent] = aiter(
            httpx2.EventSource(response, MAX_REPLY_BYTES)
        )
        assert isinstance(events, AsyncGenerator)
        async with aclosing(events):
            seconds: float = self._address.silence_seconds
            is_done = False
            while True:
                try:
                    # Only events count as progress: keep-alive comments could go on for ever.
                    async with asyncio.timeout(seconds):
                        event = await anext(events, None)
                except TimeoutError:
                    if is_done:
                        return
                    raise
                if event is None:
                    return
                self._check_size(response)
                if event.data.strip() == "[DONE]":  # read on, so that the connection is kept
                    is_done, seconds = True, 1
                elif event.data.strip() and not is_done:
                    yield event.data

    async def _whole(self, response: httpx2.Response) -> bytes:
        parts = []
        async with asyncio.timeout(self._address.silence_seconds):
            async for part in response.aiter_bytes():
                self._check_size(response)
                parts.append(part)
        return b"".join(parts)

    def _check_size(self, response: httpx2.Response) -> None:
        if response.num_bytes_downloaded > MAX_REPLY_BYTES:
            raise garbled(self._address, f"it is larger than {MAX_REPLY_BYTES >> 20} MiB")

    def _chunk(self, document: str | bytes) -> Chunk:
        try:
            try:
                chunk = _CHUNK.decode(document)
            except msgspec.DecodeError:  # such as half a surrogate pair, which `loads` mends
                chunk = msgspec.convert(loads(document, last_key_wins=True), Chunk)
        except (ValueError, RecursionError) as error:
            raise garbled(self._address, f"it is not a chat completion ({error})") from None
        if chunk.error:
            raise stream_error(self._address, chunk.error)
        return chunk

    async def _pool(self) -> httpx2.AsyncClient:
        """Connections belong to one event loop, and close with it."""
        loop = asyncio.get_running_loop()
        if loop not in self._pools:
            pool = httpx2.AsyncClient(
                headers=self._address.headers
                | {"Content-Type": "application/json", "Accept-Encoding": "identity"},
                trust_env=self._address.may_use_proxy,
                timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
                limits=httpx2.Limits(
                    max_connections=None, max_keepalive_connections=_IDLE_CONNECTIONS
                ),
            )
            keeper = _keeping(self._pools, loop, pool)
            self._pools[loop] = pool, keeper
            await anext(keeper)
        return self._pools[loop][0]


async def _keeping(
    pools: _Pools, loop: asyncio.AbstractEventLoop, pool: httpx2.AsyncClient
) -> AsyncGenerator[None]:
    """A loop closes its open generators when it shuts down, or when they are dropped."""
    try:
        yield
    finally:
        pools.pop(loop, None)
        await pool.aclose()
