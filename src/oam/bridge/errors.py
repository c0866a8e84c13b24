"""Every failure as a JSON-RPC error."""

import logging
from datetime import UTC, datetime, timedelta

from oam.core.errors import BadValue, OamError
from oam.core.json import JSON, JSONObject, well_formed

logger = logging.getLogger("oam.bridge")

CODES = {
    "parse_error": -32700,
    "invalid_message": -32600,
    "method_not_found": -32601,
    "invalid_params": -32602,
    "internal_error": -32603,
    "model_unavailable": -32001,
    "guardrail_violation": -32002,
    "refusal": -32003,
    "context_size_exceeded": -32004,
    "rate_limited": -32005,
    "unsupported_language": -32006,
    "invalid_schema": -32007,
    "tool_failed": -32008,
    "cancelled": -32009,
    "busy": -32010,
    "invalid_request": -32011,
    "generation_failed": -32012,
    "session_not_found": -32020,
    "session_exists": -32021,
    "session_limit": -32022,
    "shut_down": -32023,
    "timeout": -32024,
    "npc_not_found": -32050,
    "npc_exists": -32051,
    "world_not_found": -32052,
    "world_exists": -32053,
    "world_error": -32054,
    "limit_reached": -32055,
    "subscription_not_found": -32056,
}
_MESSAGE_CHARS = 2000


class RpcError(Exception):
    def __init__(self, name: str, message: str, **data: JSON) -> None:
        super().__init__(message)
        self.json: JSONObject = {
            "code": CODES[name],
            "message": well_formed(message[:_MESSAGE_CHARS]),
            "data": {"code": name} | data,
        }


def timestamp(seconds_from_now: float = 0) -> str:
    return f"{datetime.now(UTC) + timedelta(seconds=seconds_from_now):%Y-%m-%dT%H:%M:%SZ}"


def rpc_error(error: BaseException) -> RpcError:
    if isinstance(error, RpcError):
        return error
    if isinstance(error, BadValue) and error.code != "invalid_schema":
        where, problem = error.where, error.problem
        if missing := problem.partition("missing required field `")[2].removesuffix("`"):
            where, problem = f"{where}.{missing}", "it is required"
        return RpcError("invalid_params", f"'{where[1:].lstrip('.') or 'params'}': {problem}")
    if not isinstance(error, OamError):
        logger.error("a request failed on a fault of the bridge", exc_info=error)
        return RpcError("internal_error", "the bridge failed; its log has the cause")
    if (wait := error.retry_after_seconds) is not None:
        return RpcError(
            error.code, error.message, retryAfter=timestamp(wait), retryAfterSeconds=wait
        )
    return RpcError(error.code if error.code in CODES else "invalid_params", error.message)
