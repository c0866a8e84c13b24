"""A server's failures as ours."""

import re
import time
from contextlib import suppress
from email.utils import parsedate_to_datetime

import httpx2

from oam.core.errors import ErrorCode, OamError, Refused
from oam.core.json import JSON, dumps, loads, well_formed
from oam.models.upstream.address import KEY_VARIABLE, Address

_QUOTED_CHARS = 400
_OVERFLOW = re.compile(
    r"context[ _](length|size|window)|maximum model length|max_model_len|too long", re.I
)
_FILTERED = re.compile("content_filter|content_policy|guardrail", re.I)
_LONGEST_WAIT_SECONDS = 86_400


def status_error(address: Address, status: int, body: bytes, retry_after: str | None) -> OamError:
    start, wait = f"{address.base} answered {status}", _seconds(retry_after)
    if status in (401, 403):  # some servers quote part of the key
        advice = "check" if address.key else "set"
        return OamError("model_unavailable", f"{start}: access is refused; {advice} {KEY_VARIABLE}")
    if 300 <= status < 400:
        return OamError("model_unavailable", f"{start}, a redirect; give the URL that it leads to")
    try:
        document = loads(body)
    except ValueError:
        document = body.decode(errors="replace")
    message = f"{start}: {_quoted(address, document)}"
    if status == 429 or (status == 503 and wait is not None):
        return OamError("rate_limited", message, retry_after_seconds=wait)
    if status in (404, 405, 408, 502, 503, 504):
        return OamError("model_unavailable", message)
    if code := _named_cause(document):
        return OamError(code, message)
    return Refused("invalid_request" if status < 500 else "generation_failed", message)


def stream_error(address: Address, document: JSON) -> OamError:
    """For an error that comes in place of a reply, after a 200."""
    message = f"{address.base} failed: {_quoted(address, document)}"
    return OamError(_named_cause(document) or "generation_failed", message)


def transport_error(address: Address, error: Exception) -> OamError:
    cause = address.redacted(str(error)) or type(error).__name__
    if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
        return OamError("model_unavailable", f"{address.base} cannot be reached: {cause}")
    if isinstance(error, TimeoutError | httpx2.TimeoutException):
        return OamError("model_unavailable", f"{address.base} did not answer in time")
    return garbled(address, cause)


def garbled(address: Address, reason: str) -> OamError:
    reason = address.redacted(reason)[:_QUOTED_CHARS]
    return OamError("generation_failed", f"{address.base} sent a broken reply: {reason}")


def _named_cause(document: JSON) -> ErrorCode | None:
    text = dumps(document)
    if _OVERFLOW.search(text):
        return "context_size_exceeded"
    return "guardrail_violation" if _FILTERED.search(text) else None


def _quoted(address: Address, document: JSON) -> str:
    for key in ("error", "message", "detail"):
        document = document.get(key, document) if isinstance(document, dict) else document
    text = address.redacted(document if isinstance(document, str) else dumps(document))
    return well_formed(" ".join(text.split())[:_QUOTED_CHARS]) or "no reason is given"


def _seconds(retry_after: str | None) -> float | None:
    """The header holds seconds or a date."""
    text = (retry_after or "").strip()
    with suppress(ValueError, OverflowError):
        is_count = re.fullmatch(r"\d+(\.\d+)?", text)
        wait = float(text) if is_count else parsedate_to_datetime(text).timestamp() - time.time()
        return min(max(wait, 0), _LONGEST_WAIT_SECONDS)
    return None
