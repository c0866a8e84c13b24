"""One completion request, from its body to the last byte of its reply."""

import asyncio
import logging
import time
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.types import Send

from oam.core.errors import OamError
from oam.core.events import Intervention
from oam.core.json import JSONObject, dumps
from oam.server.body import decoded, read_body
from oam.server.completions import Prepared
from oam.server.errors import ApiError, api_error, json_response, warning_header
from oam.server.exchange import Chat, Choice, Codec, More, Output, Reply
from oam.server.request_log import RESPONSE_CHARS, StreamedReply, Trace, kept_request
from oam.server.serving import Serving
from oam.server.settings import KEEP_ALIVE_SECONDS, STALL_SECONDS

logger = logging.getLogger("oam.server")
CLIENT_LEFT = 499

Item = Output | Reply | ApiError


class Delivery:
    """The work runs in a task of its own, so that a slow reader never holds a slot."""

    def __init__(self, request: Request, send: Send, timeout_seconds: float | None) -> None:
        self._request = request
        self._send = send
        self._timeout_seconds = timeout_seconds
        self._items: asyncio.Queue[Item] = asyncio.Queue()
        self._headers: dict[str, str] = {}
        self._began = time.monotonic()
        self._body = b""
        self._sent = ""
        self._streamed = StreamedReply()
        self._events: list[str] = []
        self._opened_at: float | None = None
        self._outcome: Reply | ApiError = _client_left()

    async def serve(self, make_codec: Callable[[JSONObject], Codec], serving: Serving) -> None:
        try:
            self._body = await read_body(self._request)
            codec = await decoded(self._body, make_codec)
        except ClientDisconnect:
            return
        except Exception as error:
            await self._reply(_as_api_error(error))
            return
        chat = codec.chat
        self._events.append(f"decoded {len(chat.entries)} entries and {len(chat.tools)} tools")
        tasks = [asyncio.create_task(self._work(chat, serving))]
        tasks.append(asyncio.create_task(self._watch(tasks[0])))
        try:
            if codec.chat.stream:
                await self._stream(codec)
            else:
                while not isinstance(item := await self._items.get(), Reply | ApiError):
                    pass
                await self._reply(item, codec)
        finally:
            for task in tasks:
                task.cancel()
            if not tasks[0].done():
                await asyncio.wait(tasks)

    async def _work(self, chat: Chat, serving: Serving) -> None:
        seconds = self._timeout_seconds or STALL_SECONDS
        loop = asyncio.get_running_loop()

        def on_progress() -> None:
            due = loop.time() + seconds
            if not (self._timeout_seconds or limit.expired()) and due > (limit.when() or 0) + 1:
                limit.reschedule(due)

        try:
            async with asyncio.timeout(seconds) as limit:
                emit = self._items.put_nowait
                emit(await serving.reply(chat, emit, self._note_prepared, on_progress))
        except TimeoutError:
            what = "did not finish within" if self._timeout_seconds else "made no progress for"
            self._items.put_nowait(
                ApiError(504, "timeout", f"the completion {what} {seconds:g} seconds")
            )
        except Exception as error:
            self._items.put_nowait(_as_api_error(error))

    async def _watch(self, work: asyncio.Task[None]) -> None:
        while (await self._request.receive())["type"] != "http.disconnect":
            pass
        work.cancel()
        self._items.put_nowait(_client_left())

    async def _reply(self, outcome: Reply | ApiError, codec: Codec | None = None) -> None:
        self._outcome = outcome
        if isinstance(outcome, ApiError):
            response = outcome.response(self._request.scope["path"])
        else:
            assert codec
            if outcome.interventions:
                self._headers["X-OAM-Guards"] = _guards_note(outcome.interventions)
            response = json_response(codec.whole(outcome), headers=self._headers)
        self._sent = bytes(response.body[: 4 * RESPONSE_CHARS]).decode(errors="ignore")
        await response(self._request.scope, self._request.receive, self._send)

    async def _stream(self, codec: Codec) -> None:
        """The status line waits for the first output, so that early failures are HTTP errors."""
        items = await self._next_items()
        if items and isinstance(items[0], ApiError):
            await self._reply(items[0])
            return
        self._opened_at = time.monotonic()
        kind = {"Content-Type": codec.media_type, "Cache-Control": "no-cache"}
        headers = Headers(self._headers | kind | {"X-Accel-Buffering": "no"}).raw
        await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        text = codec.opening()
        while True:
            if not items:
                text += codec.comment("keep-alive")
            for item in items:
                if isinstance(item, Choice) and item.interventions:
                    text += codec.comment(_guards_note(item.interventions))
                text += codec.events(item)
                if isinstance(item, More | Choice):
                    self._streamed.add(item)
            if is_last := bool(items) and isinstance(items[-1], Reply | ApiError):
                self._outcome = items[-1]
            message = {
                "type": "http.response.body",
                "body": text.encode(),
                "more_body": not is_last,
            }
            await self._send(message)
            if is_last:
                return
            text, items = "", await self._next_items()

    async def _next_items(self) -> list[Item]:
        """All that is waiting, up to the end; empty after a long silence."""
        try:
            async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                items = [await self._items.get()]
        except TimeoutError:
            return []
        while not (self._items.empty() or isinstance(items[-1], Reply | ApiError)):
            items.append(self._items.get_nowait())
        return items

    def _note_prepared(self, prepared: Prepared) -> None:
        chat = prepared.chat
        self._events += chat.warnings
        self._headers |= warning_header(chat.warnings)
        if chat.warnings:
            logger.debug("warning: %s", self._headers["X-OAM-Warning"])
        if trimmed := prepared.trimmed_messages:
            self._headers["X-OAM-Trimmed-Messages"] = str(trimmed)
            self._events.append(f"trimmed {trimmed} messages")
        if by_name := prepared.tools_by_name:
            self._headers["X-OAM-Tools-By-Name"] = str(by_name)
            self._events.append(f"showed {by_name} tools by name alone")

    def summary(self) -> str:
        """For the access log. It holds nothing that the client wrote."""
        outcome, took = self._outcome, f"{(time.monotonic() - self._began) * 1000:.0f} ms"
        if isinstance(outcome, ApiError):
            return f"{outcome.status} {outcome.code or 'not implemented'}, {took}"
        usage = outcome.usage
        read = f"{usage.input_tokens} in ({usage.cached_input_tokens} cached)"
        summary = f"200, {took}, {read}, {usage.output_tokens} out"
        return f"{summary}, {_guards_note(outcome.interventions)}".removesuffix(", ")

    def traces(self) -> list[Trace]:
        outcome, is_stream = self._outcome, self._opened_at is not None
        last = Trace(
            timestamp=datetime.now(UTC).replace(microsecond=0),
            method=self._request.method,
            path=self._request.scope["path"],
            status=200,
            duration_ms=round((time.monotonic() - self._began) * 1000),
            stream=is_stream,
            events=[*self._events],
            request_body=kept_request(self._body) or None,
            response_body=self._sent[:RESPONSE_CHARS] or self._streamed.text or None,
        )
        opening = replace(last, response_body=None, events=[*self._events, "stream opened"])
        if isinstance(outcome, ApiError):
            last.status, last.error = outcome.status, outcome.message
        else:
            last.estimated_tokens = outcome.usage.total_tokens
            for record in (record for choice in outcome.choices for record in choice.records):
                call = f"{record.call.name} {dumps(record.call.arguments)}"
                last.events.append(f"ran {call}: {dumps(record.output)}"[:RESPONSE_CHARS])
            for intervention in outcome.interventions:
                what = f"{intervention.summary}: {intervention.reason} {dumps(intervention.calls)}"
                last.events.append(what[:RESPONSE_CHARS])
            last.events += [f"choice {c.index} ended with {c.ending}" for c in outcome.choices]
        if self._opened_at is None:
            return [last]
        opening.duration_ms = round((self._opened_at - self._began) * 1000)
        return [opening, replace(last, id=f"{last.id}_stream", path=f"{last.path}/stream")]


def _guards_note(interventions: Sequence[Intervention]) -> str:
    return ", ".join(dict.fromkeys(intervention.summary for intervention in interventions))


def _client_left() -> ApiError:
    return ApiError(CLIENT_LEFT, "cancelled", "the client left")


def _as_api_error(error: Exception) -> ApiError:
    if isinstance(error, ApiError):
        return error
    if isinstance(error, OamError):
        return api_error(error)
    logger.error("a request failed on a fault of the server", exc_info=error)
    return ApiError(500, "generation_failed", "the server failed; its log has the cause")
