"""A route's path, however a client has joined it to its base URL."""

from collections.abc import Iterable
from itertools import dropwhile

from starlette.types import ASGIApp, Receive, Scope, Send

_VERSION = "v1"


class TidyPaths:
    """Drops stray slashes, and mends a `/v1` that is missing or doubled. The guards come after."""

    def __init__(self, app: ASGIApp, routes: Iterable[str]) -> None:
        self._app = app
        self._versioned = {path.split("/")[2] for path in routes if path.startswith("/v1/")}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app({**scope, "path": self._tidied(scope["path"])}, receive, send)

    def _tidied(self, path: str) -> str:
        segments = [segment for segment in path.split("/") if segment]
        rest = [*dropwhile(lambda segment: segment == _VERSION, segments)]
        if rest and rest[0] in self._versioned:
            segments = [_VERSION, *rest]
        return "/" + "/".join(segments)
