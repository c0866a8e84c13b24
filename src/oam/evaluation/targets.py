"""What a case is sent to. Both kinds take a chat completion's body and give back its reply."""

from collections.abc import Awaitable, Callable

import msgspec
from msgspec.structs import replace

from oam.core.errors import OamError
from oam.core.guard_names import GuardName
from oam.core.json import JSON, JSONObject, loads
from oam.models.model import Model
from oam.models.upstream.address import Address
from oam.models.upstream.request import thinking_fields
from oam.server.codecs.chat import ChatCodec
from oam.server.completions import Completions
from oam.server.errors import ApiError
from oam.server.gate import Gate
from oam.server.hidden_rounds import HiddenRounds
from oam.server.settings import Settings

Target = Callable[[JSONObject], Awaitable[JSON]]
_TIMEOUT_SECONDS = 600
_QUOTED_CHARS = 300


class CaseFailed(Exception):
    """The target refused or failed this case. Others may still work."""


def case_settings(max_tokens: int, thought_budget: int) -> JSONObject:
    """For every request. `max_tokens` is the reply's, so that a thought takes nothing from it."""
    settings: JSONObject = {"temperature": 0, "max_tokens": max_tokens + thought_budget}
    return settings | thinking_fields(thought_budget, takes_budget=True)


def model_target(model: Model, guards: tuple[GuardName, ...] | None = None) -> Target:
    """The server's own path, without the HTTP. It also knows the tool choice `explicit`."""
    completions = Completions(
        model, Settings(guards=guards), Gate(model.info.parallel_steps), HiddenRounds()
    )

    async def send(body: JSONObject) -> JSON:
        is_explicit = body.get("tool_choice") == "explicit"
        try:
            codec = ChatCodec(body | {"tool_choice": "auto"} if is_explicit else body)
            chat = (await completions.prepared(codec.chat, lambda: None)).chat
            if is_explicit:
                chat = replace(chat, options=replace(chat.options, tool_choice="explicit"))
            return msgspec.to_builtins(
                codec.whole(await completions.run(chat, lambda _: None, lambda: None))
            )
        except (ApiError, OamError) as error:
            raise CaseFailed(error.message) from None

    return send


def server_target(address: str) -> Target:
    """`address` is a base URL, with the model's name after a `#` if the server needs one."""
    import httpx2

    server = Address(address)
    client = httpx2.AsyncClient(
        headers=server.headers, timeout=_TIMEOUT_SECONDS, trust_env=server.may_use_proxy
    )

    async def send(body: JSONObject) -> JSON:
        try:
            named = body | {"model": server.model or "system"}
            response = await client.post(server.url("chat/completions"), json=named)
        except httpx2.ReadTimeout:
            raise CaseFailed(f"no reply within {_TIMEOUT_SECONDS} seconds") from None
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            raise OamError(
                "model_unavailable", f"the server cannot be reached: {error!r}"
            ) from None
        text = server.redacted(response.text)
        problem = f"HTTP {response.status_code}: {text[:_QUOTED_CHARS]}"
        if response.status_code in (401, 403, 404):  # every other case would get the same
            raise OamError("model_unavailable", f"the server refused with {problem}")
        if not response.is_success:
            raise CaseFailed(problem)
        try:
            return loads(response.content, last_key_wins=True)
        except ValueError:
            raise CaseFailed(f"the reply is not JSON: {problem}") from None

    return send
