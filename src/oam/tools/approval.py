"""Which tools are offered, and which calls wait for a person."""

import copy
from collections.abc import Awaitable, Callable, Iterable, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct

from oam.core.calls import ToolCall
from oam.core.errors import OamError
from oam.core.notices import tell
from oam.core.spelling import likely_meant
from oam.tools.function import call_function
from oam.tools.tool import Gate, Tool

Approve = Callable[[ToolCall], bool | str | Awaitable[bool | str]]
"""True lets a call run. Anything else declines it, and a string is the reason."""


class ToolRules(Struct, frozen=True, omit_defaults=True):
    """Shell patterns for tools' names. Hiding wins."""

    allowed: tuple[str, ...] = ()
    """These run without asking."""
    hidden: tuple[str, ...] = ()
    only: tuple[str, ...] | None = None
    """All others are hidden."""

    def applied(self, tools: Iterable[Tool]) -> tuple[Tool, ...]:
        shown = [
            copy.copy(tool)
            for tool in tools
            if not _matches(tool, self.hidden) and (self.only is None or _matches(tool, self.only))
        ]
        for tool in shown:
            if _matches(tool, self.allowed):
                tool.risk = "none"
        return tuple(shown)


def check_patterns(source: str, patterns: Iterable[str], tools: Sequence[Tool]) -> None:
    """A slip in a pattern that hides would leave the tool in the model's hands."""
    for pattern in patterns:
        if any(_matches(tool, [pattern]) for tool in tools):
            continue
        problem = f"{source}: {pattern!r} matches no tool"
        if "," in pattern:
            raise OamError("usage", f"{problem}; give each pattern by itself")
        if meant := likely_meant(pattern, [tool.name for tool in tools]):
            raise OamError("usage", f"{problem}; did you mean {meant}?")
        tell(problem)


def gated(tools: Iterable[Tool], gate: Gate) -> tuple[Tool, ...]:
    copies = tuple(map(copy.copy, tools))
    for tool in copies:
        tool.gate = gate
    return copies


async def refusal(tool: Tool, call: ToolCall) -> str | None:
    """Why the call may not run, in words for the model."""
    if tool.risk == "none":
        return None
    if tool.gate:
        return await tool.gate(tool, call)
    return _unattended(tool, "`approve` on an Agent, or `allow` on McpTools,")


async def allowed_by_flag_only(tool: Tool, call: ToolCall) -> str | None:
    """The gate of a command that can ask nobody."""
    return _unattended(tool, f"--allow-tool {tool.name}")


def asking(approve: Approve) -> Gate:
    async def gate(tool: Tool, call: ToolCall) -> str | None:
        verdict = await call_function(approve, call)
        if verdict is True:
            return None
        return declined(verdict if isinstance(verdict, str) else "")

    return gate


def declined(reason: str) -> str:
    return "the user declined this call, so it did not run" + (f": {reason}" if reason else "")


def _unattended(tool: Tool, remedy: str) -> str | None:
    if tool.risk != "destructive":
        return None
    reason = (
        f"{tool.name} did not run: it needs a person's approval, and nobody can be asked here;"
        f" {remedy} allows it"
    )
    tell(reason)
    return reason


def _matches(tool: Tool, patterns: Sequence[str]) -> bool:
    names = {tool.name, tool.own_name}
    return any(name == p or fnmatchcase(name, p) for name in names for p in patterns)
