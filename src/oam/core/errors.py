"""The one error type that `oam` raises for anything but its own bugs."""

from typing import Literal

ModelErrorCode = Literal[
    "model_unavailable",
    "guardrail_violation",
    "refusal",
    "context_size_exceeded",
    "rate_limited",
    "unsupported_language",
    "invalid_schema",
    "tool_failed",
    "cancelled",
    "busy",
    "invalid_request",
    "generation_failed",
]
ErrorCode = (
    ModelErrorCode
    | Literal["usage", "invalid_input", "io_error", "missing_tool_output", "server_start_failed"]
)


class OamError(Exception):
    """A failure with a stable `code`, and a `message` that names the cause and the place."""

    def __init__(
        self, code: ErrorCode, message: str, *, retry_after_seconds: float | None = None
    ) -> None:
        super().__init__(code, message)
        self.code: ErrorCode = code
        self.message = message
        self.retry_after_seconds = retry_after_seconds

    def __str__(self) -> str:
        return self.message


class CutOff(OamError):
    """The token limit fell inside a call or a structured answer. Trying again cannot help."""


class Overflow(OamError):
    """The input takes `tokens`, and no more than `limit_tokens` would do."""

    def __init__(self, message: str, tokens: int, limit_tokens: int) -> None:
        super().__init__("context_size_exceeded", message)
        self.args = message, tokens, limit_tokens  # what a copy or a pickle is made from
        self.tokens = tokens
        self.limit_tokens = limit_tokens


class Refused(OamError):
    """A server would not take the request as it stood. Another form of it may pass."""


class GuardFailed(OamError):
    """A guard has ended the turn. Trying again cannot help."""


class ToolLost(OamError):
    """What runs a tool has died or hangs. Unlike a tool's own error, this fails the turn."""


class BadValue(OamError):
    """A fault at one place in a JSON document. `where` is a path such as `$.tools[0].name`."""

    def __init__(
        self,
        code: ErrorCode,
        source: str,
        where: str,
        problem: str,
        steps: tuple[str | int, ...] = (),
    ) -> None:
        super().__init__(code, f"{source}: {where}: {problem}")
        self.where = where
        self.steps = steps
        self.problem = problem
