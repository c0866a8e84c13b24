"""How much of the files a request has room for."""

from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from oam.agent.trimming import most_that_fits
from oam.attachments.attachment import Content
from oam.attachments.framing import framed
from oam.core.images import Image
from oam.core.transcript import Prompt
from oam.core.words import paragraphs
from oam.documents.passages import Passage, excerpts
from oam.families.step import Step
from oam.models.model import Model, overflow_error

_LEAST_TOKENS = 256
"""For one passage, with its file's name."""


class Room(Struct, frozen=True):
    model: Model
    step: Step
    """The request, less its entries."""
    prompt: str
    """What follows the files."""
    images: tuple[Image, ...]
    limit_tokens: int

    def showing(self, contents: Sequence[Content]) -> Step:
        prompt = Prompt(paragraphs(framed(contents), self.prompt), images=self.images)
        return replace(self.step, entries=[prompt])

    async def holds(self, contents: Sequence[Content]) -> bool:
        return await self.model.fits(self.showing(contents), self.limit_tokens)

    async def takes_all(self, contents: Sequence[Content]) -> bool:
        """Whether the files can go as they are: they fit, or are not what fills the window."""
        if await self.holds(contents):
            return True
        share = await self.for_a_share()
        if await share.free_tokens() < _LEAST_TOKENS:
            return await self.model.fits(self.showing(contents), self.model.info.context_size)
        return await share.holds(contents)

    async def free_tokens(self) -> int:
        return self.limit_tokens - await self.model.count_tokens(self.showing([]))

    async def for_a_share(self) -> Room:
        """For some of the files, which must leave space for what cannot be counted now."""
        room = self
        if self.step.tools and await self.free_tokens() < self.limit_tokens // 2:
            # The loop shows fewer tools where not all of them fit, so they are left one half.
            bare = replace(self.step, tools=())
            room = replace(self, step=bare, limit_tokens=self.limit_tokens // 2)
        elif self.step.tools or self.model.info.estimates_tokens:
            # For the tools' results, or for a count that is too low.
            room = replace(self, limit_tokens=self.limit_tokens - await self.free_tokens() // 3)
        return room

    async def first_that_fit(self, contents: Sequence[Content], passages: Sequence[Passage]) -> int:
        """How many of these passages of the files fit. It is an error if not even one does."""

        async def fit(count: int) -> bool:
            shown = self.showing(excerpts(contents, passages[:count]))
            return await self.model.count_tokens(shown) <= self.limit_tokens

        if count := await most_that_fits(len(passages), fit):
            return count
        raise await overflow_error(self.model, self.showing(contents))
