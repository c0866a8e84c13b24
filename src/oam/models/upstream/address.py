"""Where a server is, and the key for it."""

import os
from urllib.parse import unquote, urlsplit

from oam.core.errors import OamError
from oam.core.hosts import is_loopback
from oam.core.settings import whole_number

KEY_VARIABLE = "OAM_UPSTREAM_API_KEY"
CONNECT_SECONDS = 10
_SILENCE_SECONDS = 300
_EXAMPLE = "http://127.0.0.1:8080/v1#model-name"


class Address:
    """From `http(s)://…/v1[#name]`."""

    def __init__(self, url: str) -> None:
        try:
            parts = urlsplit(url.strip())
            is_whole = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            is_whole = False
        if not (is_whole and url.isprintable()):
            raise OamError("usage", f"the server's URL is malformed; write it as {_EXAMPLE}")
        if "@" in parts.netloc:
            raise OamError("usage", f"a server's URL cannot hold a password; set {KEY_VARIABLE}")
        self.key = os.environ.get(KEY_VARIABLE, "").strip()
        if not (self.key.isascii() and self.key.isprintable()):
            raise OamError("usage", f"{KEY_VARIABLE} holds characters that a header cannot")
        path = parts.path.rstrip("/").removesuffix("/chat/completions") or "/v1"
        self.base = f"{parts.scheme}://{parts.netloc}{path}"
        """Fit for messages: it leaves out the query, which may hold a secret."""
        self.model = unquote(parts.fragment)
        self.silence_seconds = whole_number("OAM_UPSTREAM_TIMEOUT", minimum=1) or _SILENCE_SECONDS
        self._query = parts.query
        self._host = parts.hostname or ""

    def url(self, path: str) -> str:
        """`path` lies below the base or, if it starts with a slash, beside its `/v1`."""
        start = self.base.removesuffix("/v1") if path.startswith("/") else f"{self.base}/"
        separator = "&" if "?" in path else "?"
        return start + path + (separator + self._query if self._query else "")

    @property
    def headers(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self.key}"} if self.key else {}

    @property
    def may_use_proxy(self) -> bool:
        """A proxy's loopback is not ours."""
        return not is_loopback(self._host)

    def redacted(self, text: str) -> str:
        for secret in filter(None, (self.key, self._query)):
            text = text.replace(secret, "[key]")
        return text
