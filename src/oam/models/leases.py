"""A hold on a loaded model. The pool unloads no model that has one."""

from collections.abc import AsyncGenerator, Callable
from typing import TYPE_CHECKING, Any, Self

from oam.core.errors import OamError
from oam.families.step import Step
from oam.models.model import Delta, StepEnd, Wrapper

if TYPE_CHECKING:
    from oam.models.local.model import LocalModel


class Hold[M]:
    """`with hold as model:` gives it back at the end. One that is dropped counts as given back."""

    def __init__(self, model: M, give_back: Callable[[Hold[M]], None]) -> None:
        self.model = model
        self.is_closed = False
        self._give_back = give_back

    def __enter__(self) -> M:
        return self.model

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if not self.is_closed:
            self.is_closed = True
            self._give_back(self)


class Lease(Wrapper):
    """A hold on a language model that is itself a `Model`, with the model's own attributes."""

    def __init__(self, hold: Hold[LocalModel], check_not_forked: Callable[[], None]) -> None:
        self.local = self._model = hold.model
        self._hold = hold
        self._check_not_forked = check_not_forked

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "local"), name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def step(self, step: Step) -> AsyncGenerator[Delta | StepEnd]:
        self._check_usable()
        return super().step(step)

    async def count_tokens(self, step: Step) -> int:
        self._check_usable()
        return await super().count_tokens(step)

    async def fits(self, step: Step, limit_tokens: int) -> bool:
        self._check_usable()
        return await super().fits(step, limit_tokens)

    async def persist(self, *, conversation: bool) -> None:
        self._check_usable()
        await super().persist(conversation=conversation)

    def close(self) -> None:
        self._hold.close()

    def _check_usable(self) -> None:
        self._check_not_forked()
        if self._hold.is_closed:
            raise OamError("model_unavailable", "the model has been closed")
