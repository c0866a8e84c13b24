"""The last requests, bodies and all, kept in memory under `--debug`."""

import os
import time
from collections import deque
from collections.abc import Mapping
from datetime import UTC, datetime

from msgspec import Struct, field

from oam.core.json import JSONObject, dumps
from oam.server.errors import bad_field
from oam.server.exchange import Choice, More

MAX_ENTRIES = 1000
_REQUEST_BYTES = 256 * 2**10
RESPONSE_CHARS = 4000
_CUT = "…[cut]"


class Trace(Struct, kw_only=True, omit_defaults=True):
    """What happened to one request."""

    id: str = field(default_factory=lambda: "req_" + os.urandom(8).hex())
    timestamp: datetime
    method: str
    path: str
    status: int
    duration_ms: int
    stream: bool
    events: list[str]
    estimated_tokens: int | None = None
    error: str | None = None
    request_body: str | None = None
    response_body: str | None = None


def kept_request(body: bytes) -> str:
    return body[:_REQUEST_BYTES].decode(errors="replace") + _CUT * (len(body) > _REQUEST_BYTES)


class StreamedReply:
    """A stream's words and calls, put together as far as they have been sent."""

    def __init__(self) -> None:
        self._choices: dict[int, str] = {}

    def add(self, item: More | Choice) -> None:
        text = self._choices.get(item.index, "")
        if isinstance(item, Choice):
            text += item.text if item.ending == "refusal" else ""
            text += "".join(f"\n→ {call.name} {dumps(call.arguments)}" for call in item.calls)
        elif len(text) <= RESPONSE_CHARS:
            text += item.text
        self._choices[item.index] = text

    @property
    def text(self) -> str:
        whole = "\n\n".join(text for _, text in sorted(self._choices.items()))
        if len(whole) > RESPONSE_CHARS:
            whole = whole[: RESPONSE_CHARS - len(_CUT)] + _CUT
        return whole.strip()


class RequestLog:
    def __init__(self) -> None:
        self._traces: deque[Trace] = deque(maxlen=MAX_ENTRIES)
        self._started = time.monotonic()
        self._requests = self._errors = self._milliseconds = self._tokens = 0

    def add(self, *traces: Trace) -> None:
        """One request: its entry and, for a stream, the one that closes it."""
        self._traces += traces
        self._requests += 1
        self._errors += traces[-1].status >= 400
        self._milliseconds += traces[-1].duration_ms
        self._tokens += traces[-1].estimated_tokens or 0

    def listed(self, query: Mapping[str, str]) -> JSONObject:
        status, limit, since = _number(query, "status"), _number(query, "limit"), _since(query)
        traces = [
            trace
            for trace in self._traces
            if status in (None, trace.status)
            and query.get("path", trace.path) == trace.path
            and (query.get("errors") != "true" or trace.status >= 400)
            and (since is None or trace.timestamp >= since)
        ][-(50 if limit is None else max(1, limit)) :]
        return {"object": "list", "count": len(traces), "data": traces}

    def stats(self) -> JSONObject:
        seconds = time.monotonic() - self._started
        return {
            "uptime_seconds": int(seconds),
            "total_requests": self._requests,
            "total_errors": self._errors,
            "avg_duration_ms": self._milliseconds // max(1, self._requests),
            "requests_per_minute": round(self._requests * 60 / seconds, 1),
            "estimated_tokens_total": self._tokens,
        }


def _number(query: Mapping[str, str], name: str) -> int | None:
    try:
        return int(query[name]) if name in query else None
    except ValueError:
        raise bad_field("invalid_value", name, "expected a whole number") from None


def _since(query: Mapping[str, str]) -> datetime | None:
    if "since" not in query:
        return None
    try:
        since = datetime.fromisoformat(query["since"].replace(" ", "+"))  # an unescaped plus
    except ValueError:
        raise bad_field("invalid_value", "since", "expected an ISO 8601 time") from None
    return since if since.tzinfo else since.replace(tzinfo=UTC)
