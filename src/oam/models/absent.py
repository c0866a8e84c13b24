"""Stands in for a model that is not there, so that a server can say so."""

from collections.abc import AsyncGenerator

from oam.core.errors import OamError
from oam.families.step import Step
from oam.models.model import DEFAULT_CONTEXT_SIZE, Delta, ModelInfo, StepEnd


class AbsentModel:
    def __init__(self, name: str, reason: str) -> None:
        self.info = ModelInfo(name, DEFAULT_CONTEXT_SIZE)
        self._reason = reason

    def step(self, step: Step) -> AsyncGenerator[Delta | StepEnd]:
        raise OamError("model_unavailable", self._reason)

    async def count_tokens(self, step: Step) -> int:
        raise OamError("model_unavailable", self._reason)

    async def fits(self, step: Step, limit_tokens: int) -> bool:
        raise OamError("model_unavailable", self._reason)

    async def persist(self, *, conversation: bool) -> None:
        """There is no state to keep."""

    def close(self) -> None:
        """There is nothing to free."""
