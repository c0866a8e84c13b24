"""How the next step is steered. Plain decisions that need no model."""

from collections.abc import Sequence
from typing import Any

from oam.core.errors import OamError
from oam.core.events import ToolCallingMode
from oam.core.transcript import Answer, Entry
from oam.core.turn import CHOICES, Turn
from oam.families.step import Step
from oam.schema.schema import Schema
from oam.tools.tool import Tool


def checked_choice(choice: str, tools: Sequence[Tool]) -> str:
    names = [tool.name for tool in tools]
    if choice == "any" and choice not in names:
        choice = "required"
    if choice == "required" and not tools:
        raise OamError("usage", "the tool choice 'required' needs at least one tool")
    if choice not in (*CHOICES, *names):
        raise OamError(
            "usage",
            f"the tool choice {choice!r} is neither {', '.join(CHOICES)} nor a tool's name"
            f" (tools: {', '.join(names) or 'none'})",
        )
    return choice


def lenient_choice(choice: str, tools: Sequence[Tool]) -> str:
    """For games, where one set of options serves characters with tools and without."""
    return "none" if choice == "required" and not tools else checked_choice(choice, tools)


def next_step(
    turn: Turn,
    instructions: str,
    tools: Sequence[Tool],
    history: Sequence[Entry],
    schema: Schema[Any] | None,
    *,
    declined: bool = False,
) -> Step:
    """Before anything is hidden to fit the window."""
    options = turn.options
    tools = () if options.tool_choice == "none" else tools
    mode, enabled = _steer(turn, tools, declined=declined)
    # Once the model has gone on from a prefill, that is part of what it has said.
    begun = [Answer(turn.prefill)] if turn.prefill and turn.entries else []
    return Step(
        instructions=instructions,
        entries=[*history, *begun, *turn.entries],
        prefill="" if begun else turn.prefill,
        tools=tools,
        enabled=enabled,
        mode=mode,
        may_decline=mode == "required" and options.tool_choice == "explicit",
        max_calls=options.max_tool_calls - turn.calls_used if options.parallel_tool_calls else 1,
        schema=schema,
        sampling=options.sampling,
        max_tokens=options.max_tokens,
        thought_budget=options.thought_budget,
        top_logprobs=options.top_logprobs,
        scores_forced_tokens=options.scores_forced_tokens,
    )


def _steer(
    turn: Turn, tools: Sequence[Tool], *, declined: bool
) -> tuple[ToolCallingMode, Sequence[Tool]]:
    """The mode, and the tools that may be called. Forcing ends with the first valid call."""
    options, choice = turn.options, turn.options.tool_choice
    is_spent = (
        turn.rounds_used >= options.max_tool_rounds or turn.calls_used >= options.max_tool_calls
    )
    tools = _named(tools, options.enabled_tools)
    if choice == "none" or not tools or is_spent or declined:
        return "disallowed", ()
    if choice == "auto" or turn.calls_used or (choice == "explicit" and turn.rounds_used):
        return "allowed", tools
    forced = _named(tools, options.forced_tools if choice in CHOICES else [choice])
    if not forced:
        raise OamError("usage", f"the tool choice {choice!r} leaves no enabled tool to call")
    return "required", forced


def _named(tools: Sequence[Tool], names: Sequence[str] | None) -> Sequence[Tool]:
    return tools if names is None else [tool for tool in tools if tool.name in names]
