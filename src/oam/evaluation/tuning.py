"""Fits a model's profile to a set of cases: the listing, the logit biases and the guards."""

import random
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import NamedTuple, Protocol, get_args

from msgspec.structs import replace

from oam.core.errors import OamError
from oam.core.guard_names import DEFAULT_GUARDS, GUARD_NAMES, GuardName
from oam.core.json import JSONObject
from oam.evaluation.cases import Case
from oam.evaluation.decisions import decisions
from oam.evaluation.fitting import Sample, fits, sample
from oam.evaluation.remembering import Remembering
from oam.evaluation.targets import model_target
from oam.evaluation.trial import run_case
from oam.families.prompt import Listing
from oam.models.local.model import LocalModel
from oam.models.local.profile import Profile, prompt_digest
from oam.server.errors import ApiError

_MAX_TRIAL_CASES = 96
"""Every case serves to fit the biases, which takes one token. So many are also run whole."""
_FOR_CHARACTERS: GuardName = "agreement"
"""Cases have no characters, so they cannot show what this guard does."""


class Progress(Protocol):
    def __call__[T](self, items: Sequence[T], label: str) -> Iterable[T]:
        """Passes the items on, and shows how far it is."""


class Score(NamedTuple):
    right: int
    unasked: int
    cases: int

    @property
    def merit(self) -> int:
        """An unasked action is worse than any other miss."""
        return self.right - self.unasked

    def __str__(self) -> str:
        return f"{self.right} of {self.cases} right, {self.unasked} with an unasked action"


class _Trial(NamedTuple):
    profile: Profile
    score: Score
    model: Remembering


class Tuner:
    """`settings` go into every request. `report` hears of each finding."""

    def __init__(
        self,
        model: LocalModel,
        cases: Sequence[Case],
        settings: JSONObject,
        progress: Progress,
        report: Callable[[str], None],
    ) -> None:
        self._model = model
        self._cases = cases
        self._trial_cases = _spread(cases, _MAX_TRIAL_CASES)
        self._settings = settings
        self._progress = progress
        self._report = report

    async def best_profile(self) -> Profile | None:
        """None if nothing beats the profile that the model has now."""
        present = await self._trial(self._model.profile, "as it is")
        trials = [await self._fitted(listing) for listing in self._listings()]
        best = max(trials, key=lambda trial: trial.score.merit)
        self._model.use(best.profile)
        for name in GUARD_NAMES:
            if name not in best.profile.guards and name != _FOR_CHARACTERS:
                guards: tuple[GuardName, ...] = (*best.profile.guards, name)
                guarded = replace(best.profile, guards=guards)
                trial = await self._trial(guarded, f"with the guard {name}", best.model)
                if trial.score.merit > best.score.merit:
                    best = trial
        return best.profile if best.score.merit > present.score.merit else None

    def _listings(self) -> Sequence[Listing]:
        """Of two that do equally well, the first is faster."""
        if self._model.format.takes_signatures:
            return get_args(Listing)
        return ["json"]

    async def _fitted(self, listing: Listing) -> _Trial:
        name, prompt = self._model.info.name, prompt_digest(self._model.format)
        kept = [guard for guard in self._model.profile.guards if guard == _FOR_CHARACTERS]
        guards = (*DEFAULT_GUARDS, *kept)
        profile = Profile(model=name, prompt=prompt, listing=listing, guards=guards)
        self._model.use(profile)
        found = fits(await samples_of(self._model, self._progress(self._cases, listing)))
        for situation, fit in found.items():
            self._report(f"{listing}, {situation}: {fit}")
        biases = {situation: fit.bias for situation, fit in found.items()}
        return await self._trial(replace(profile, biases=biases), f"{listing}, with those biases")

    async def _trial(
        self, profile: Profile, label: str, model: Remembering | None = None
    ) -> _Trial:
        """`model` remembers the steps of a profile that differs only in its guards."""
        self._model.use(profile)
        model = model or Remembering(self._model)
        target = model_target(model, profile.guards)
        results = [
            await run_case(case, target, self._settings, "auto")
            for case in self._progress(self._trial_cases, label)
        ]
        score = Score(
            right=sum(1 for result in results if result.right),
            unasked=sum(1 for result in results if result.unasked_actions),
            cases=len(results),
        )
        self._report(f"{label}: {score}")
        return _Trial(profile, score, model)


async def samples_of(model: LocalModel, cases: Iterable[Case]) -> list[Sample]:
    """A case that the model cannot take gives none; a trial counts it as a miss."""
    samples = []
    for case in cases:
        with suppress(ApiError, OamError):
            samples += [await sample(model, decision) for decision in decisions(case)]
    return samples


def _spread(cases: Sequence[Case], count: int) -> list[Case]:
    """So many, drawn alike in every run, in their order."""
    indexes = random.Random(0).sample(range(len(cases)), min(count, len(cases)))
    return [cases[index] for index in sorted(indexes)]
