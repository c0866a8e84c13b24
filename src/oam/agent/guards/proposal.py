"""What a guard is shown, and what it may answer."""

from collections.abc import Awaitable, Callable
from typing import Literal

from msgspec import Struct

from oam.agent.guards.questions import Questions
from oam.core.calls import ToolCall
from oam.core.transcript import results_so_far
from oam.families.step import Advice, Step


class Proposal(Struct, frozen=True, kw_only=True):
    step: Step
    """With all of the conversation, also what the window has no room for."""
    calls: tuple[ToolCall, ...]
    """Empty if the model has begun to answer in words. Nothing of that has been sent yet."""
    is_doubted: bool
    """The model has called or wanted to, against its profile's readout."""
    allows_several: bool
    questions: Questions

    async def actions(self) -> list[ToolCall]:
        """Those of its calls that change something."""
        return [call for call in self.calls if await self._is_action(call.name)]

    async def has_only_looked_up(self) -> bool:
        """The turn has results, and none is of a tool that changes something."""
        names = {result.name for result in results_so_far(self.step.entries)}
        return bool(names) and not any([await self._is_action(name) for name in sorted(names)])

    async def _is_action(self, name: str) -> bool:
        tool = next((tool for tool in self.step.tools if tool.name == name), None)
        return tool is not None and await self.questions.changes_something(tool)


class Verdict(Struct, frozen=True):
    action: Literal["putOff", "handedBack", "failed"]
    reason: str
    """For the model, if the step is handed back."""
    put_off: tuple[ToolCall, ...] = ()
    advice: Advice = "either"


Guard = Callable[[Proposal], Awaitable[Verdict | None]]
"""None accepts the step."""
