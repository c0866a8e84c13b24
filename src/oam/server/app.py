"""The routes."""

import logging
from collections.abc import Callable
from functools import partial

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from oam import __version__
from oam.core.errors import OamError
from oam.core.json import JSONObject
from oam.server.body import decoded, read_body
from oam.server.codecs.chat import ChatCodec
from oam.server.codecs.messages import MessagesCodec
from oam.server.codecs.ollama import OllamaChatCodec, OllamaGenerateCodec
from oam.server.codecs.responses import ResponsesCodec
from oam.server.codecs.responses_store import ResponseStore
from oam.server.codecs.text import TextCodec
from oam.server.codecs.vectors import EmbeddingsCodec, OllamaEmbedCodec, RerankCodec
from oam.server.delivery import CLIENT_LEFT, Delivery
from oam.server.encoding import Encoding
from oam.server.errors import ApiError, api_error, json_response
from oam.server.exchange import Codec
from oam.server.guards import Guards
from oam.server.lender import Lender
from oam.server.model_routes import ModelRoutes
from oam.server.page import page_response
from oam.server.page.markdown import markdown_response
from oam.server.paths import TidyPaths
from oam.server.request_log import RequestLog
from oam.server.serving import Serving
from oam.server.settings import Settings

logger = logging.getLogger("oam.server")


def create_app(lender: Lender, settings: Settings, *, is_available: bool = True) -> ASGIApp:
    service, models = _Service(lender, settings, is_available), ModelRoutes(lender, settings)
    encode = Encoding(lender, settings).serve
    posts = {
        "/v1/chat/completions": _Completion(service, ChatCodec),
        "/v1/responses": _Completion(service, partial(ResponsesCodec, store=ResponseStore())),
        "/v1/messages": _Completion(service, MessagesCodec, is_logged=False),
        "/v1/messages/count_tokens": service.count_tokens,
        "/v1/completions": _Completion(service, TextCodec),
        "/v1/embeddings": partial(encode, EmbeddingsCodec),
        "/v1/rerank": partial(encode, RerankCodec),
        "/api/chat": _Completion(service, OllamaChatCodec),
        "/api/generate": _Completion(service, OllamaGenerateCodec),
        "/api/embed": partial(encode, OllamaEmbedCodec),
        "/api/embeddings": partial(encode, partial(OllamaEmbedCodec, is_single=True)),
        "/api/show": models.show,
        "/api/pull": _pull,
        "/page/markdown": markdown_response,
    }
    gets = {
        "/": _page,
        "/health": service.health,
        "/v1/models": models.models,
        "/v1/models/{id:path}": models.one_model,
        "/v1/logs": service.logs,
        "/v1/logs/stats": service.stats,
        "/api/tags": models.tags,
        "/api/ps": models.running,
        "/api/version": models.version,
    }
    routes = [
        Route(path, endpoint, methods=[method])  # type: ignore[arg-type]
        for method, table in (("POST", posts), ("GET", gets))
        for path, endpoint in table.items()
    ]
    handled = (ApiError, OamError, HTTPException, ClientDisconnect)
    app = Starlette(routes=routes, exception_handlers=dict.fromkeys(handled, _on_error))
    app.router.redirect_slashes = False
    return TidyPaths(Guards(app, settings), [*posts, *gets])


class _Service:
    def __init__(self, lender: Lender, settings: Settings, is_available: bool) -> None:
        self.settings = settings
        self.catalogue = lender.catalogue
        self.serving = Serving(lender, settings)
        self.log = RequestLog() if settings.debug else None
        self._info = lender.default_info
        self._is_available = is_available

    async def health(self, request: Request) -> Response:
        gate, info = self.serving.gate, self._info
        state = {"available": self._is_available, "context_window": info.context_size}
        body = {
            "status": "ok" if self._is_available else "model_unavailable",
            "model": self.settings.default_model,
            "version": __version__,
            "model_available": self._is_available,
            "prewarmed": self._is_available,
            "variant": self.catalogue.variant,
            "context_window": info.context_size,
            "supported_languages": info.languages,
            "active_requests": gate.active,
            "queued_requests": gate.queued,
            "debug": self.settings.debug,
            "models": dict.fromkeys(self.catalogue.default_ids, state),
        }
        return json_response(body, 200 if self._is_available else 503)

    async def logs(self, request: Request) -> Response:
        return json_response(self._debug_log().listed(request.query_params))

    async def stats(self, request: Request) -> Response:
        load = {
            "active_requests": self.serving.gate.active,
            "max_concurrent": self.serving.gate.slots,
        }
        return json_response(self._debug_log().stats() | load)

    async def count_tokens(self, request: Request) -> Response:
        codec = await decoded(await read_body(request), partial(MessagesCodec, only_counts=True))
        return json_response({"input_tokens": await self.serving.count_tokens(codec.chat)})

    def _debug_log(self) -> RequestLog:
        if self.log is None:
            raise ApiError(
                400, None, "The request log is kept only when the server runs with --debug."
            )
        return self.log


class _Completion:
    """An ASGI endpoint, since a completion has to watch its connection while it works."""

    def __init__(
        self,
        service: _Service,
        make_codec: Callable[[JSONObject], Codec],
        *,
        is_logged: bool = True,
    ) -> None:
        self._service = service
        self._make_codec = make_codec
        self._log = service.log if is_logged else None

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        service = self._service
        delivery = Delivery(Request(scope, receive), send, service.settings.timeout_seconds)
        await delivery.serve(self._make_codec, service.serving)
        if self._log:
            self._log.add(*delivery.traces())
        if logger.isEnabledFor(logging.INFO):
            logger.info("POST %s %s", scope["path"], delivery.summary())


async def _page(request: Request) -> Response:
    return page_response()


async def _pull(request: Request) -> Response:
    raise ApiError(501, None, "a request never starts a download; run `oam models pull`")


async def _on_error(request: Request, error: Exception) -> Response:
    path = request.scope["path"]
    match error:
        case ApiError():
            failure = error
        case OamError():
            failure = api_error(error)
        case HTTPException(status_code=405):
            problem = f"{path} does not take {request.method}"
            failure = ApiError(405, "method_not_allowed", problem, headers=error.headers)
        case HTTPException():
            failure = ApiError(404, "unknown_url", f"there is nothing at {request.method} {path}")
        case _:
            return Response(status_code=CLIENT_LEFT)
    return failure.response(path)
