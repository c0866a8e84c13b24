"""Decides whether a call may be shown to the client while the model is still writing it.

What has been sent cannot be taken back. So a call is shown only once the rest of its text can no
longer keep it from reaching the client.
"""

from collections.abc import Awaitable, Callable, Sequence

from msgspec.structs import replace

from oam.agent.guards.judging import Judgement
from oam.core.calls import ToolCall
from oam.core.guard_names import GuardName
from oam.core.transcript import rounds_so_far
from oam.families.step import Step
from oam.tools.tool import Tool

Judge = Callable[[tuple[ToolCall, ...]], Awaitable[Judgement]]
_READING_ARGUMENTS = {"unknown-ids", "unstated-options"}


class EarlyCall:
    """For one step, whose first call alone can be early."""

    def __init__(self, step: Step, guards: Sequence[GuardName], judge: Judge) -> None:
        self._step = step
        self._guards = guards
        self._judge = judge
        self._shown_id: str | None = None
        self._is_held = False

    async def shown(self, call: ToolCall) -> ToolCall | None:
        """`call` is open: its last argument is a text that goes on. None holds it back."""
        if self._shown_id is None:
            if self._is_held or not self._is_settled(call):
                return None
            if (await self._judge((call,))).interventions:
                self._is_held = True
                return None
            self._shown_id = call.id
        return replace(call, id=self._shown_id)

    async def judged(self, calls: tuple[ToolCall, ...]) -> Judgement:
        """Of the whole round. A fault in its later calls puts off only those, if one is shown."""
        if self._shown_id is None:
            return await self._judge(calls)
        first, *later = calls
        first = replace(first, id=self._shown_id)
        together = await self._judge((first, *later))
        if first in together.calls or not later:
            return together
        alone = await self._judge((first,))
        if not alone.calls:
            return together
        put_off = replace(together.interventions[-1], action="putOff", calls=tuple(later))
        return Judgement(alone.calls, (put_off,))

    def _is_settled(self, call: ToolCall) -> bool:
        tool = next(tool for tool in self._step.enabled if tool.name == call.name)
        is_the_clients = tool.run is None and tool.risk == "none"
        if not is_the_clients or tool.parameters.warnings:  # those are checked only afterwards
            return False
        if _READING_ARGUMENTS & {*self._guards} and not _has_every_argument(call, tool):
            return False
        return not ("repeats" in self._guards and self._may_repeat(call))

    def _may_repeat(self, call: ToolCall) -> bool:
        key, text = [*call.arguments.items()][-1]
        latest = [c for round_ in rounds_so_far(self._step.entries)[-1:] for c in round_.calls]
        return any(
            earlier.name == call.name and str(earlier.arguments.get(key)).startswith(text)
            for earlier in latest
        )


def _has_every_argument(call: ToolCall, tool: Tool) -> bool:
    """None can follow the open one, and that is not of the model's own choosing."""
    shape = tool.parameters.shape
    is_closed = shape.get("additionalProperties") is False and "patternProperties" not in shape
    is_required = [*call.arguments][-1] in shape.get("required", ())
    return is_closed and is_required and call.arguments.keys() >= shape["properties"].keys()
