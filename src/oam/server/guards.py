"""Who may ask: the preflight, Origin, Host and token checks, in that order."""

import hmac
import re
from collections.abc import Iterable

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from oam.server.errors import ApiError
from oam.server.page import page_response
from oam.server.settings import Settings

LOOPBACK_NAMES = ("localhost", "127.0.0.1", "[::1]")
_CONTAINER_NAMES = (
    *("host.docker.internal", "gateway.docker.internal", "host.containers.internal"),
    *("host.lima.internal", "host.orb.internal", "host.rancher-desktop.internal"),
    *("host.minikube.internal", "host.k3d.internal"),
)
"""What containers call this machine. No page can own one: `.internal` is not in the public DNS."""
_PORT = r"(?::\d{1,5})?"
_EXPOSED_HEADERS = (
    b"Retry-After, X-OAM-Trimmed-Messages, X-OAM-Tools-By-Name, X-OAM-Warning, X-OAM-Guards"
)


class Guards:
    def __init__(self, app: ASGIApp, settings: Settings) -> None:
        self._app = app
        self._settings = settings
        self._is_exposed = settings.is_exposed
        loopback = (f"http://{name}" for name in LOOPBACK_NAMES)
        self._origins = _origin_pattern([*loopback, *settings.origins, *settings.preflight_origins])
        self._preflight_origins = _origin_pattern(settings.preflight_origins)
        bind = f"[{settings.host}]" if ":" in settings.host else settings.host
        hosts = (*LOOPBACK_NAMES, *_CONTAINER_NAMES, *settings.allowed_hosts, bind)
        names = "|".join(map(re.escape, hosts))
        self._hosts = re.compile(f"(?:{names}){_PORT}", re.IGNORECASE)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        origin = headers.get("origin")
        is_allowed = origin is not None and (
            self._settings.allows_every_origin or bool(self._origins.fullmatch(origin))
        )
        if scope["method"] == "OPTIONS":
            await self._preflight(headers, origin if is_allowed else None)(scope, receive, send)
            return
        if origin is not None and is_allowed:
            send = _adding(send, self._cors_headers(origin))
        try:
            if origin is not None and not is_allowed:
                problem = f"the Origin {origin!r} is not allowed; --allow-origin adds one"
                raise ApiError(403, "origin_not_allowed", problem)
            self._check_host(scope, headers)
            self._check_token(scope, headers)
        except ApiError as error:
            # A browser cannot send the key on its own, so the refusal is the page that asks for it.
            is_browser = scope["path"] == "/" and "text/html" in headers.get("accept", "")
            asks = is_browser and error.status == 401
            refusal = page_response(401, error.headers) if asks else error.response(scope["path"])
            await refusal(scope, receive, send)
        else:
            await self._app(scope, receive, send)

    def _cors_headers(self, origin: str) -> dict[str, str]:
        if self._settings.allows_every_origin:
            return {"Access-Control-Allow-Origin": "*"}
        return {"Access-Control-Allow-Origin": origin, "Vary": "Origin"}

    def _preflight(self, headers: Headers, origin: str | None) -> Response:
        if origin is None or not (self._settings.cors or self._preflight_origins.fullmatch(origin)):
            return Response(status_code=204)
        asked = headers.get("access-control-request-headers") or "Content-Type, Authorization"
        granted = self._cors_headers(origin) | {
            "Access-Control-Allow-Methods": "GET, POST, OPTIONS",
            "Access-Control-Allow-Headers": asked,
            "Access-Control-Max-Age": "86400",
        }
        return Response(status_code=204, headers=granted)

    def _check_host(self, scope: Scope, headers: Headers) -> None:
        """A page whose name is pointed at 127.0.0.1 sends no foreign Origin, only its Host."""
        is_tcp = (scope.get("server") or (None, None))[1] is not None
        host = headers.get("host")
        applies = is_tcp and self._settings.checks_origin and not self._is_exposed
        if applies and host is not None and not self._hosts.fullmatch(host):
            problem = (
                f"the Host {host!r} is not allowed; use localhost, or add it with --allow-host"
            )
            raise ApiError(403, "host_not_allowed", problem)

    def _check_token(self, scope: Scope, headers: Headers) -> None:
        settings = self._settings
        is_public = scope["path"] == "/health" and (settings.public_health or not self._is_exposed)
        if settings.token is None or is_public:
            return
        bearer = re.sub(r"(?i)^bearer +", "", headers.get("authorization", ""))
        expected = settings.token.encode(errors="surrogateescape")
        offered = (key.encode("latin-1") for key in (bearer, headers.get("x-api-key", "")))
        if not sum(hmac.compare_digest(key, expected) for key in offered):
            challenge = {"WWW-Authenticate": "Bearer"}
            problem = "the API key is missing or wrong; send it as 'Authorization: Bearer <key>'"
            raise ApiError(401, "invalid_api_key", problem, headers=challenge)


def _origin_pattern(entries: Iterable[str]) -> re.Pattern[str]:
    """An entry covers its https form and, if it names no port, every port."""

    def pattern(entry: str) -> str:
        entry = entry.strip().removesuffix("/")
        text = ".*" if entry == "*" else re.sub("^http:", "https?:", re.escape(entry))
        return text if re.search(r":\d+$", entry) else text + _PORT

    return re.compile("|".join(map(pattern, entries)) or "(?!)", re.IGNORECASE)


def _adding(send: Send, headers: dict[str, str]) -> Send:
    raw = [*Headers(headers).raw, (b"access-control-expose-headers", _EXPOSED_HEADERS)]

    async def send_with_headers(message: Message) -> None:
        if message["type"] == "http.response.start":
            message["headers"] = [*message["headers"], *raw]
        await send(message)

    return send_with_headers
