"""Every failure as an HTTP status and a body."""

import math
from collections.abc import Mapping, Sequence
from urllib.parse import quote

from starlette.responses import Response

from oam.agent.answer import Rejected
from oam.core.errors import BadValue, ErrorCode, OamError, Overflow
from oam.core.json import JSON, JSONObject, dumps, well_formed

_OPENAI_TYPES = {401: "authentication_error", 403: "forbidden", 429: "rate_limit_error"}
_ANTHROPIC_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
}
_MODEL_ERRORS: dict[ErrorCode, tuple[int, str]] = {
    "context_size_exceeded": (400, "context_length_exceeded"),
    "guardrail_violation": (400, "content_filter"),
    "invalid_schema": (400, "invalid_schema"),
    "invalid_request": (400, "invalid_value"),
    "unsupported_language": (400, "invalid_value"),
    "usage": (400, "invalid_value"),
    "rate_limited": (429, "rate_limited"),
    "busy": (429, "rate_limited"),
    "tool_failed": (500, "tool_failed"),
    "model_unavailable": (503, "model_unavailable"),
}
_MESSAGE_CHARS = 2000
_WARNING_CHARS = 1500


class ApiError(Exception):
    def __init__(
        self,
        status: int,
        code: str | None,
        message: str,
        param: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.message = well_formed(message[:_MESSAGE_CHARS])
        self.param = param
        self.headers = {"Retry-After": "1"} | dict(headers or {}) if status == 429 else headers

    def openai_json(self) -> JSONObject:
        is_ours = self.status >= 500 and self.status != 501
        kind = _OPENAI_TYPES.get(
            self.status, "server_error" if is_ours else "invalid_request_error"
        )
        return self._json("content_policy_violation" if self.code == "content_filter" else kind)

    def anthropic_json(self) -> JSONObject:
        usual = "api_error" if self.status >= 500 else "invalid_request_error"
        return {"type": "error"} | self._json(_ANTHROPIC_TYPES.get(self.status, usual))

    def ollama_json(self) -> JSONObject:
        return {"error": self.message}

    def response(self, path: str) -> Response:
        """In the dialect of the API that `path` belongs to."""
        if path.startswith("/v1/messages"):
            body = self.anthropic_json()
        else:
            body = self.ollama_json() if path.startswith("/api/") else self.openai_json()
        return json_response(body, self.status, self.headers)

    def _json(self, kind: str) -> JSONObject:
        return {
            "error": {"message": self.message, "type": kind, "param": self.param, "code": self.code}
        }


class _TooLong(ApiError):
    def __init__(self, overflow: Overflow) -> None:
        super().__init__(*_MODEL_ERRORS[overflow.code], overflow.message)
        self._counts = f"{overflow.tokens} tokens > {overflow.limit_tokens} maximum"

    def anthropic_json(self) -> JSONObject:
        """Claude Code compacts its conversation only if the message starts with these words."""
        message = f"prompt is too long: {self._counts}; {self.message}"
        return ApiError(self.status, self.code, message).anthropic_json()


def json_response(
    body: JSON, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(dumps(body), status, headers, "application/json")


def warning_header(warnings: Sequence[str]) -> dict[str, str]:
    text = quote("; ".join(warnings), safe=" !\"#$&'()*+,/:;<=>?@[]")
    return {"X-OAM-Warning": text[:_WARNING_CHARS].strip()} if warnings else {}


def bad_field(code: str, where: str, problem: str) -> ApiError:
    """`where` is a JSON path into the request, such as `$.messages[3].content`."""
    param = where.removeprefix("$").removeprefix(".")
    return ApiError(400, code, f"{repr(param) if param else 'The body'}: {problem}", param or None)


def api_error(error: OamError) -> ApiError:
    if isinstance(error, BadValue):
        return _bad_value(error)
    if isinstance(error, Overflow):
        return _TooLong(error)
    if isinstance(error, Rejected):
        return ApiError(500, "invalid_json_output", error.message)
    status, code = _MODEL_ERRORS.get(error.code, (500, "generation_failed"))
    wait = error.retry_after_seconds
    return ApiError(
        status, code, error.message, None, {"Retry-After": str(math.ceil(wait))} if wait else None
    )


def _bad_value(error: BadValue) -> ApiError:
    if error.code == "invalid_schema":
        return bad_field("invalid_schema", error.where, error.problem)
    if missing := error.problem.partition("missing required field `")[2].removesuffix("`"):
        return bad_field("missing_required_parameter", f"{error.where}.{missing}", "it is required")
    is_type = error.problem.startswith("Expected") and ", got `" in error.problem
    return bad_field("invalid_type" if is_type else "invalid_value", error.where, error.problem)
