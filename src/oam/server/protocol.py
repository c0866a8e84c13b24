"""HTTP/1.1 on uvicorn's h11 protocol, made strict and given deadlines.

uvicorn's faster parser drops the body of a request that offers an upgrade, as Java's client does.
"""

import asyncio
import re
from http import HTTPStatus
from typing import Any

import h11
from uvicorn.protocols.http.h11_impl import H11Protocol

from oam.core.json import dumps
from oam.server.errors import ApiError
from oam.server.settings import DELIVERY_SECONDS, MAX_HEADER_BYTES

_HEAD_END = re.compile(rb"\n\r?\n")
_FOLDED = re.compile(rb"\n[ \t]")


class _StrictConnection(h11.Connection):
    """h11 accepts some requests that a proxy in front of us could read differently."""

    fault = h11.RemoteProtocolError("it is not valid HTTP")

    def next_event(self) -> Any:
        try:
            if self.their_state is h11.IDLE:
                _check_head(self.trailing_data[0])
            event = super().next_event()
            if isinstance(event, h11.Request):
                names = {name for name, _ in event.headers}
                if {b"content-length", b"transfer-encoding"} <= names:
                    raise h11.RemoteProtocolError("it has Content-Length and Transfer-Encoding")
        except h11.RemoteProtocolError as error:
            self.fault = error.with_traceback(None)
            raise
        return event


def _check_head(received: bytes) -> None:
    end = _HEAD_END.search(received)
    size = end.start() if end else len(received)
    if size > MAX_HEADER_BYTES:
        raise h11.RemoteProtocolError(f"its headers are over {MAX_HEADER_BYTES >> 10} KiB", 431)
    if _FOLDED.search(received, 0, size):
        raise h11.RemoteProtocolError("a header is folded over two lines")


class StrictProtocol(H11Protocol):
    conn: _StrictConnection

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.conn = _StrictConnection(h11.SERVER, MAX_HEADER_BYTES)
        self._arrival: asyncio.TimerHandle | None = self._deadline()
        self._reading: asyncio.TimerHandle | None = None

    def data_received(self, data: bytes) -> None:
        if self.conn.their_state is h11.IDLE and not self.conn.trailing_data[0]:
            self._stop_waiting()  # a new request gets its full time
        super().data_received(data)

    def handle_events(self) -> None:
        super().handle_events()
        if self.conn.their_state in (h11.IDLE, h11.SEND_BODY):
            self._arrival = self._arrival or self._deadline()
        else:
            self._stop_waiting()

    def _stop_waiting(self) -> None:
        if self._arrival:
            self._arrival.cancel()
        self._arrival = None

    def pause_writing(self) -> None:
        super().pause_writing()
        self._reading = self._deadline()

    def resume_writing(self) -> None:
        super().resume_writing()
        if self._reading:
            self._reading.cancel()

    def connection_lost(self, exc: Exception | None) -> None:
        for timer in filter(None, (self._arrival, self._reading)):
            timer.cancel()
        super().connection_lost(exc)

    def _deadline(self) -> asyncio.TimerHandle:
        return self.loop.call_later(DELIVERY_SECONDS, self.transport.abort)

    def _should_upgrade(self) -> bool:
        return False

    def send_400_response(self, msg: str) -> None:
        if self.cycle and not self.cycle.response_complete:
            self.cycle.disconnected = True
        if self.conn.our_state in (h11.IDLE, h11.SEND_RESPONSE):
            fault = self.conn.fault
            status = HTTPStatus(431 if fault.error_status_hint == 431 else 400)
            cause = str(fault).partition(": bytearray")[0]  # the rest quotes it, key and all
            error = ApiError(status, "malformed_request", f"the request is malformed: {cause}")
            body = dumps(error.openai_json()).encode()
            head = (
                f"HTTP/1.1 {status.value} {status.phrase}\r\ncontent-type: application/json\r\n"
                f"content-length: {len(body)}\r\nconnection: close\r\n\r\n"
            )
            self.transport.write(head.encode() + body)
        self.transport.close()
