"""Reads the calls in output that a call grammar has shaped."""

import json

from oam.core.calls import ToolCall, new_call_id
from oam.core.errors import OamError
from oam.core.json import loads

_DECODER = json.JSONDecoder()


def parse_calls(text: str) -> list[ToolCall]:
    """No marker holds a brace, so each brace between calls starts the next."""
    calls, end = [], 0
    try:
        while (start := text.find("{", end)) >= 0:
            _, end = _DECODER.raw_decode(text, start)
            name, arguments = loads(text[start:end], last_key_wins=True).values()
            calls.append(ToolCall(new_call_id(), name, arguments))
    except (ValueError, RecursionError) as error:
        raise OamError("generation_failed", f"the model's call cannot be read: {error}") from None
    return calls
