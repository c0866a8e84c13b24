"""The exit codes. Scripts branch on them, so they never change."""

from oam.core.errors import ErrorCode

CALLS_PENDING = 10

EXITS: dict[int, tuple[str, tuple[ErrorCode, ...]]] = {
    0: ("success", ()),
    1: ("failure", ("generation_failed", "tool_failed", "io_error", "server_start_failed")),
    2: (
        "bad flags or input",
        (
            *("usage", "invalid_input", "invalid_schema", "invalid_request"),
            *("unsupported_language", "missing_tool_output"),
        ),
    ),
    3: ("model unavailable", ("model_unavailable",)),
    4: ("refused", ("guardrail_violation", "refusal")),
    5: ("context window exceeded", ("context_size_exceeded",)),
    6: ("rate limited", ("rate_limited", "busy")),
    CALLS_PENDING: ("external tool calls pending", ()),
    130: ("interrupted", ("cancelled",)),
}
EXIT_CODES = {code: status for status, (_, codes) in EXITS.items() for code in codes}
HELP = f"Exit codes: {', '.join(f'{status} {text}' for status, (text, _) in EXITS.items())}."
