"""Asks a server, once, what it serves and what it can do."""

from collections.abc import Callable
from urllib.parse import urlencode

import httpx2
from msgspec import Struct

from oam.core.errors import OamError
from oam.core.json import JSON, JSONObject, loads
from oam.models.upstream.address import CONNECT_SECONDS, Address
from oam.models.upstream.errors import status_error, transport_error

_WINDOW_KEYS = ("max_model_len", "context_window", "context_length", "n_ctx")
_LISTED_NAMES = 10

Fetch = Callable[..., JSONObject]


class Profile(Struct, kw_only=True):
    """None is what nobody knows yet. Replies settle the first two, and that is remembered."""

    shows_tools: bool | None = None
    """The tools of a request reach the model, and its calls come back as calls."""
    forces_calls: bool | None = None
    model: str
    window: int | None = None
    sees_images: bool = True
    takes_thought_budget: bool = False
    takes_logit_bias: bool = True
    cuts_prompts: bool = False
    """It drops what does not fit, and does not say so."""
    opens_thought: dict[bool, bool] = {}
    """Whether a reply begins inside a thought, by whether one was asked for. Replies settle it."""


def ask_server(address: Address, *, may_load: bool) -> Profile:
    """With `may_load`, a server that tells its window only for a loaded model is made to load."""
    timeout = min(CONNECT_SECONDS, address.silence_seconds)
    with httpx2.Client(headers=address.headers, trust_env=address.may_use_proxy) as client:

        def request(path: str, body: JSON = None, seconds: float = timeout) -> httpx2.Response:
            method = "GET" if body is None else "POST"
            try:
                return client.request(method, address.url(path), json=body, timeout=seconds)
            except (httpx2.HTTPError, httpx2.InvalidURL) as error:
                message = transport_error(address, error).message
                raise OamError("model_unavailable", message) from None

        def fetch(path: str, body: JSON = None, seconds: float = timeout) -> JSONObject:
            return _document(request(path, body, seconds))

        listing = request("models")
        if not (listing.is_success or (address.model and listing.status_code in (404, 405))):
            error = status_error(address, listing.status_code, listing.content, None)
            raise OamError("model_unavailable", error.message)
        entry = _chosen(address, _objects(_document(listing).get("data")))
        profile = Profile(model=entry["id"], window=_window(entry) or _window(entry.get("meta")))
        load_seconds = address.silence_seconds if may_load else 0
        match entry.get("owned_by"):
            case "oam":
                profile.shows_tools = profile.forces_calls = profile.takes_thought_budget = True
                profile.takes_logit_bias = "logit_bias" in str(entry.get("supported_parameters"))
                profile.opens_thought = {False: False, True: False}
            case "llamacpp":
                _ask_llama_server(fetch, profile, load_seconds)
            case "organization_owner":  # LM Studio
                length = fetch(f"/api/v0/models/{profile.model}").get("loaded_context_length")
                profile.window = _window({"n_ctx": length})
            case str() if ":" in profile.model:
                _ask_ollama(fetch, profile, load_seconds)
    return profile


def _chosen(address: Address, entries: list[JSONObject]) -> JSONObject:
    named = {entry["id"]: entry for entry in entries if isinstance(entry.get("id"), str)}
    if wanted := address.model:  # a server may take names that it does not list
        return named.get(wanted) or named.get(f"{wanted}:latest") or {"id": wanted}
    if len(named) == 1 or "system" in named:
        return named.get("system") or next(iter(named.values()))
    if not named:
        raise OamError("model_unavailable", f"{address.base} lists no model; add #name to the URL")
    names = address.redacted(", ".join([*named][:_LISTED_NAMES]))
    raise OamError("usage", f"{address.base} has several models; add #name to the URL: {names}")


def _ask_llama_server(fetch: Fetch, profile: Profile, load_seconds: float) -> None:
    """As a router, it must be told which model is meant, and loads that one to answer."""
    profile.takes_thought_budget = True
    path = f"/props?{urlencode({'model': profile.model})}"
    properties = (
        fetch(path, None, load_seconds) if load_seconds else fetch(f"{path}&autoload=false")
    )
    profile.window = _window(properties.get("default_generation_settings")) or profile.window
    if isinstance(modalities := properties.get("modalities"), dict):
        profile.sees_images = bool(modalities.get("vision"))
    if isinstance(template := properties.get("chat_template_caps"), dict):
        profile.shows_tools = bool(template.get("supports_tools"))


def _ask_ollama(fetch: Fetch, profile: Profile, load_seconds: float) -> None:
    named = {"model": profile.model}
    if not isinstance(capabilities := fetch("/api/show", named).get("capabilities"), list):
        return
    profile.shows_tools, profile.sees_images = "tools" in capabilities, "vision" in capabilities
    profile.forces_calls, profile.cuts_prompts = False, True
    profile.takes_logit_bias = False
    if load_seconds:
        fetch("/api/generate", named, load_seconds)  # without a prompt, this only loads
    for running in _objects(fetch("/api/ps").get("models")):
        if running.get("name") == profile.model:
            profile.window = _window(running)


def _document(response: httpx2.Response) -> JSONObject:
    try:
        document = loads(response.content) if response.is_success else None
    except ValueError:
        return {}
    return document if isinstance(document, dict) else {}


def _objects(value: JSON) -> list[JSONObject]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def _window(entry: JSON) -> int | None:
    sizes = [entry.get(key) for key in _WINDOW_KEYS] if isinstance(entry, dict) else []
    return next((size for size in sizes if type(size) is int and size > 0), None)
