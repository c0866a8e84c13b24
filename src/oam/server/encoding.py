"""A request for vectors or for a ranking, from its body to its reply."""

import asyncio
import logging
import time
from collections.abc import Callable

from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from oam.core.json import JSONObject
from oam.server.body import decoded, read_body
from oam.server.codecs.vectors import VectorCodec
from oam.server.errors import ApiError, json_response, warning_header
from oam.server.gate import Gate
from oam.server.lender import Lender
from oam.server.settings import Settings

logger = logging.getLogger("oam.server")
_SLOTS = 4
"""Their passes take turns, so more would only hold threads."""


class Encoding:
    """These have a queue of their own, so that none waits for a long completion to end."""

    def __init__(self, lender: Lender, settings: Settings) -> None:
        self._lender = lender
        self._timeout_seconds = settings.timeout_seconds
        self._gate = Gate(_SLOTS)

    async def serve(
        self, make_codec: Callable[[JSONObject], VectorCodec], request: Request
    ) -> Response:
        began = time.monotonic()
        codec = await decoded(await read_body(request), make_codec)
        work = asyncio.create_task(self._answer(codec))
        leaving = asyncio.ensure_future(request.receive())
        try:
            done, _ = await asyncio.wait(
                [work, leaving], timeout=self._timeout_seconds, return_when=asyncio.FIRST_COMPLETED
            )
        finally:
            work.cancel()
            leaving.cancel()
        if not done:
            problem = f"the request did not finish within {self._timeout_seconds:g} seconds"
            raise ApiError(504, "timeout", problem)
        if work not in done:
            raise ClientDisconnect
        response = json_response(work.result(), headers=warning_header(codec.warnings))
        logger.info("POST %s 200, %.0f ms", request.scope["path"], (time.monotonic() - began) * 1e3)
        return response

    async def _answer(self, codec: VectorCodec) -> JSONObject:
        is_wanted = True

        def stop_if_unwanted() -> None:
            if not is_wanted:
                raise ClientDisconnect

        async with self._gate.slot(lambda: None):
            lending = self._lender.lend_encoder(codec.kind(), codec.model, codec.keep_alive_seconds)
            with await lending as encoder:
                try:
                    return await asyncio.to_thread(codec.answer, encoder, stop_if_unwanted)
                finally:
                    is_wanted = False
