"""Keeps a prompt that has been measured for the step that then runs it."""

import threading
from collections.abc import Hashable

from msgspec.structs import replace

from oam.families.step import Step
from oam.models.local.input import Input

_MOST_TOKENS = 2**18
"""Of all prompts together. Those of a full queue fit, and the trials of a trimming are let go."""
_LEAST_TOKENS = 1024
"""What a short prompt counts as, so that their number is bounded too."""


class MeasuredPrompts:
    def __init__(self) -> None:
        self._kept: dict[Hashable, tuple[Step, Input]] = {}  # the oldest first
        self._tokens = 0
        self._lock = threading.Lock()

    def take(self, step: Step) -> Input | None:
        with self._lock:
            return self._pop(_key(step))

    def keep(self, step: Step, prompt: Input) -> None:
        with self._lock:
            self._pop(key := _key(step))
            self._kept[key] = replace(step, entries=[*step.entries], tools=[*step.tools]), prompt
            self._tokens += max(prompt.size, _LEAST_TOKENS)
            while self._tokens > _MOST_TOKENS:
                self._pop(next(iter(self._kept)))

    def _pop(self, key: Hashable) -> Input | None:
        if key not in self._kept:
            return None
        _, prompt = self._kept.pop(key)
        self._tokens -= max(prompt.size, _LEAST_TOKENS)
        return prompt


def _key(step: Step) -> Hashable:
    """All that a prompt is written from. The kept step holds on to what is named by `id`."""
    objects = tuple(map(id, (*step.entries, *step.tools, step.schema)))
    thinks = None if step.thought_budget is None else step.thought_budget > 0
    steering = step.by_name, step.mode, step.rejection, step.objections, thinks
    return step.instructions, step.prefill, step.raw, objects, steering
