"""The models on offer, in no API's dialect. These calls block."""

from contextlib import suppress
from typing import NamedTuple

from oam.core.errors import OamError
from oam.core.json import well_formed
from oam.models.choice import availability, shown_name
from oam.models.model import ModelInfo, Unavailable
from oam.server.catalogue import Default, Remote, Target
from oam.server.lender import Lender
from oam.server.model_facts import Facts, facts_of, info_of
from oam.server.settings import Settings


class Offer(NamedTuple):
    id: str
    name: str
    """Of the model that really answers."""
    is_default: bool
    facts: Facts | None
    """None unless it is a file."""
    info: ModelInfo | None
    """None for an encoder. In a list, also for a model that would have to be asked."""
    context_size: int | None

    @property
    def kind(self) -> str:
        return self.facts.header.kind if self.facts else "a language model"


class Listing:
    def __init__(self, lender: Lender, settings: Settings) -> None:
        self._lender = lender
        self._context_size = settings.context_size

    def offers(self) -> list[Offer]:
        """A file that cannot be read is left out. A request for it is told why."""
        offers = []
        for model_id, target in self._lender.catalogue.everything().items():
            with suppress(OamError):
                offers.append(self._offer(model_id, target))
        return offers

    def offer(self, model_id: str) -> Offer:
        target = self._lender.catalogue.find(model_id)
        offer = self._offer(model_id, target)
        if isinstance(target, Default) or offer.kind != "a language model":
            return offer
        if isinstance(target, Remote):
            info = availability(target.name)
            if isinstance(info, Unavailable):
                raise OamError("model_unavailable", info.message)
        else:
            info = info_of(target, self._context_size)
        return offer._replace(info=info, context_size=info.context_size)

    def _offer(self, model_id: str, target: Target) -> Offer:
        if isinstance(target, Remote):
            return Offer(model_id, shown_name(target.name), False, None, None, None)
        if isinstance(target, Default):
            info, file = self._lender.default_info, self._lender.default_file
            facts = facts_of(file) if file else None
            return Offer(model_id, well_formed(info.name), True, facts, info, info.context_size)
        facts = facts_of(target)
        return Offer(model_id, well_formed(target.name), False, facts, None, self._window(facts))

    def _window(self, facts: Facts) -> int:
        from oam.models.encoders.loaded import max_tokens_of
        from oam.models.local.loader import window_of

        if facts.header.kind != "a language model":
            return max_tokens_of(facts.header)
        return window_of(facts.header, self._context_size)
