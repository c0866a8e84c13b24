"""The exit codes. Scripts branch on them, so they never change."""

from oam.core.errors import ErrorCode

CALLS_PENDING = 10

EXIT_CODES: dict[ErrorCode, int] = {
    "generation_failed": 1,
    "tool_failed": 1,
    "io_error": 1,
    "server_start_failed": 1,
    "usage": 2,
    "invalid_input": 2,
    "invalid_schema": 2,
    "invalid_request": 2,
    "unsupported_language": 2,
    "missing_tool_output": 2,
    "model_unavailable": 3,
    "guardrail_violation": 4,
    "refusal": 4,
    "context_size_exceeded": 5,
    "rate_limited": 6,
    "busy": 6,
    "cancelled": 130,
}

HELP = (
    "Exit codes: 0 success, 1 failure, 2 bad flags or input, 3 model unavailable, 4 refused,"
    " 5 context window exceeded, 6 rate limited, 10 external tool calls pending, 130 interrupted."
)
