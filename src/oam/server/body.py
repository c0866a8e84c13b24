"""Reads a request's JSON body, within the limits."""

import asyncio
from collections.abc import Callable

from starlette.requests import Request

from oam.core.json import JSONObject, loads
from oam.server.errors import ApiError, bad_field
from oam.server.settings import MAX_BODY_BYTES

_QUICK_BYTES = 64 * 2**10
_SLOW_KEYWORDS = (b'Of"', b'"$ref"', b'"pattern', b"base64")


async def read_body(request: Request) -> bytes:
    headers = request.headers
    if headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
        # It also keeps out forms, which any web page may post without a preflight.
        raise ApiError(415, "unsupported_media_type", "the Content-Type must be application/json")
    if int(headers.get("content-length", 0)) > MAX_BODY_BYTES:
        raise _too_large(closes="expect" in headers)
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_BODY_BYTES:
            raise _too_large(closes=False)
    return bytes(body)


async def decoded[T](body: bytes, make_codec: Callable[[JSONObject], T]) -> T:
    """Off the event loop, unless it is sure to be quick: some schemas take a while to check."""
    if len(body) < _QUICK_BYTES and not any(word in body for word in _SLOW_KEYWORDS):
        return make_codec(parse_body(body))
    return await asyncio.to_thread(lambda: make_codec(parse_body(body)))


def parse_body(body: bytes) -> JSONObject:
    try:
        document = loads(body)
    except ValueError as error:
        raise ApiError(400, "invalid_json", f"the body is not valid JSON: {error}") from None
    if not isinstance(document, dict):
        raise bad_field("invalid_type", "$", "it must be a JSON object")
    return document


def _too_large(*, closes: bool) -> ApiError:
    """Closing on a client that is still sending could lose it the reply; uvicorn drains it."""
    message = f"the body is larger than {MAX_BODY_BYTES >> 20} MiB"
    return ApiError(
        413, "malformed_request", message, headers={"Connection": "close"} if closes else None
    )
