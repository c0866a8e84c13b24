"""The page at `/`: three static files, sent as one document that may load nothing else."""

import base64
import functools
import hashlib
from collections.abc import Mapping
from importlib.resources import files

from starlette.responses import HTMLResponse


def page_response(status: int = 200, headers: Mapping[str, str] | None = None) -> HTMLResponse:
    html, policy = _document()
    own = {"Content-Security-Policy": policy, "Cache-Control": "no-cache"}
    return HTMLResponse(html, status, own | dict(headers or {}))


@functools.cache
def _document() -> tuple[str, str]:
    def read(name: str) -> str:
        return (files(__name__) / name).read_text("utf-8")

    html = read("index.html")
    policy = "default-src 'none'; connect-src 'self'; img-src data:; frame-ancestors 'none'"
    for tag, name in (("style", "page.css"), ("script", "page.js")):
        text = read(name)
        html = html.replace(f"</{tag}>", f"{text}</{tag}>")
        digest = base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()
        policy += f"; {tag}-src 'sha256-{digest}'"
    return html, f"{policy}; form-action 'none'; base-uri 'none'"
