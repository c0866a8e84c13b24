"""What the model is shown of files that its window cannot hold."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from oam.agent.agent import Agent
from oam.agent.options import OptionChanges, changed
from oam.attachments.attachment import Content
from oam.core.errors import OamError
from oam.core.images import Image
from oam.core.notices import tell
from oam.core.turn import Options
from oam.core.words import first_few
from oam.documents.passages import Passage, excerpts
from oam.documents.room import Room
from oam.families.step import Step
from oam.models.model import overflow_error
from oam.schema.schema import Schema

if TYPE_CHECKING:
    from oam.documents.search import Search


class LargeFiles:
    """A chat keeps one, so that the files are searched again without being read again."""

    def __init__(
        self, contents: Sequence[Content], options: OptionChanges, runner: asyncio.Runner
    ) -> None:
        self._runner = runner
        self._contents = [content for content in contents if content.text.strip()]
        self._options = changed(Options(), options)
        self._search: Search | None = None

    def room(
        self, agent: Agent, prompt: str, images: Sequence[Image], schema: Schema[Any] | None = None
    ) -> Room:
        """Earlier turns do not count: they are hidden where they do not fit."""
        talk, window = agent.conversation, agent.model.info.context_size
        step = Step(
            entries=[], instructions=talk.instructions.text, tools=talk.tools, schema=schema
        )
        reserved = self._options.reserved_response_tokens
        if self._options.context_strategy is None:
            reserved = min(reserved, window // 2)
        return Room(agent.model, step, prompt, tuple(images), window - reserved)

    def fit(self, room: Room) -> bool:
        return not self._contents or self._runner.run(room.takes_all(self._contents))

    def read_whole(self, room: Room) -> Sequence[Content]:
        from oam.documents.whole import notes_on

        given = self._options
        sampling = OptionChanges(temperature=given.temperature, top_p=given.top_p, seed=given.seed)
        return self._runner.run(notes_on(self._contents, self._share(room), sampling))

    def pick(self, room: Room, advice: str = "") -> Sequence[Content]:
        """The passages that bear on the prompt. Says how much of which files that is."""
        share = self._share(room)
        if not room.prompt.strip():
            error = self._overflow(room)
            raise OamError(error.code, f"{error}; ask a question to have passages picked{advice}")
        from oam.documents.search import Search  # loads llama.cpp

        try:  # outside the event loop, which would put off a Ctrl-C until it is over
            self._search = self._search or Search(self._contents)
            best = self._search.best_passages(room.prompt)
        except OamError as error:
            if error.code != "model_unavailable":
                raise
            cause = "the files do not fit the context window, and picking passages needs a model"
            raise OamError(error.code, f"{cause}: {error}{advice}") from None
        picked = best[: self._runner.run(share.first_that_fit(self._contents, best))]
        tell(_report(self._contents, picked) + advice)
        return excerpts(self._contents, picked)

    def _share(self, room: Room) -> Room:
        share = self._runner.run(room.for_a_share())
        if self._runner.run(share.free_tokens()) <= 0:
            raise self._overflow(room)
        return share

    def _overflow(self, room: Room) -> OamError:
        return self._runner.run(overflow_error(room.model, room.showing(self._contents)))


def _report(contents: Sequence[Content], picked: Sequence[Passage]) -> str:
    chars: dict[int, int] = {}
    for passage in picked:
        chars[passage.file] = chars.get(passage.file, 0) + len(passage.text)
    shares = [
        f"{_percent(count, len(contents[file].text))} of {contents[file].name}"
        for file, count in chars.items()
    ]
    unread = [content.name for file, content in enumerate(contents) if file not in chars]
    report = (
        f"the files do not fit the context window, so the model reads {len(picked)} passage(s)"
        f" that bear on the prompt: {', '.join(shares)}"
    )
    if len(unread) > len(shares):
        return f"{report}, and nothing of {len(unread)} other files"
    return f"{report}, and nothing of {first_few(unread)}" if unread else report


def _percent(part: int, whole: int) -> str:
    return f"{part / whole:.0%}" if part * 100 >= whole else "under 1%"
