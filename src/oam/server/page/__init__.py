"""The page at `/`: its files, sent as one document that may load nothing else."""

import base64
import functools
import hashlib
from collections.abc import Mapping
from importlib.resources import files

from starlette.responses import HTMLResponse

# A browser would ask for separate files without the server's key. So the scripts are joined into
# one module, in which each uses only those before it.
_PARTS = {
    "style": ("page.css",),
    "script": (
        "dom.js",
        "storage.js",
        "api.js",
        "models.js",
        "connection.js",
        "settings.js",
        "answer.js",
        "turn.js",
        "turn_view.js",
        "scrolling.js",
        "chat.js",
        "log.js",
        "page.js",
    ),
}
_POLICY = (
    "default-src 'none'",
    "connect-src 'self'",
    "img-src data:",
    "frame-ancestors 'none'",
    "form-action 'none'",
    "base-uri 'none'",
    "require-trusted-types-for 'script'",  # no string can be parsed as HTML
)


def page_response(status: int = 200, headers: Mapping[str, str] | None = None) -> HTMLResponse:
    html, policy = _document()
    own = {"Content-Security-Policy": policy, "Cache-Control": "no-cache"}
    return HTMLResponse(html, status, own | dict(headers or {}))


@functools.cache
def _document() -> tuple[str, str]:
    def read(name: str) -> str:
        return (files(__name__) / name).read_text("utf-8")

    html = read("index.html")
    policy = [*_POLICY]
    for tag, names in _PARTS.items():
        text = "\n".join(map(read, names))
        html = html.replace(f"</{tag}>", f"{text}</{tag}>")
        digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
        policy.append(f"{tag}-src 'sha256-{digest}'")
    return html, "; ".join(policy)
