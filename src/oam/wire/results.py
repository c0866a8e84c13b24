"""Outcomes, tools and errors as the JSON that the command line prints."""

from typing import Any

from oam.core.errors import OamError
from oam.core.events import Completed, Partial, Paused, Progress, Text, Usage
from oam.core.json import JSON, JSONObject, loads, well_formed
from oam.tools.command import Command
from oam.tools.tool import Tool


def progress_json(event: Progress) -> JSON:
    match event:
        case Text(delta=delta, text=text, is_reset=is_reset):
            return {"type": "text", "delta": delta, "text": text, "isReset": is_reset}
        case Partial(value=value):
            return {"type": "partial", "value": value}
    return event


def completed_json(outcome: Completed[Any]) -> JSONObject:
    document: JSONObject = {"status": "completed", "text": outcome.text}
    if outcome.thought:
        document["thought"] = outcome.thought
    if outcome.structured:
        document["structured"] = loads(outcome.text)
    if outcome.truncated:
        document["truncated"] = True
    usage = usage_json(outcome.usage)
    return document | {"toolCalls": outcome.tool_calls, "usage": usage, "steps": outcome.steps}


def paused_json(outcome: Paused) -> JSONObject:
    thought = {"thought": outcome.thought} if outcome.thought else {}
    return {"status": "tool_calls", "calls": outcome.calls} | thought


def usage_json(usage: Usage) -> JSONObject:
    return {
        "inputTokens": usage.input_tokens,
        "cachedInputTokens": usage.cached_input_tokens,
        "outputTokens": usage.output_tokens,
        "totalTokens": usage.total_tokens,
    } | ({"thoughtTokens": usage.thought_tokens} if usage.thought_tokens else {})


def tool_json(tool: Tool) -> JSONObject:
    document: JSONObject = {"name": tool.name, "execution": "external"}
    if isinstance(tool.run, Command):
        document |= {"execution": "command", "command": tool.run.argv}
        document |= {"cwd": tool.run.cwd} if tool.run.cwd else {}
        document |= {"confirm": True} if tool.run.confirm else {}
        seconds = float(tool.run.timeout_seconds)
        document["timeoutSeconds"] = int(seconds) if seconds.is_integer() else seconds
    return document | {"warnings": tool.warnings, "generationSchema": tool.generation_schema}


def error_json(error: OamError) -> JSONObject:
    return {"error": {"code": error.code, "message": well_formed(error.message)}}
