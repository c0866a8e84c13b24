"""Reads every part of the files, and takes notes that stand in for them."""

from collections.abc import AsyncIterator, Sequence

from oam.agent.agent import Agent
from oam.agent.options import OptionChanges
from oam.attachments.attachment import Content
from oam.attachments.framing import framed
from oam.core.errors import OamError
from oam.core.events import Completed
from oam.core.json import spaced
from oam.core.notices import tell
from oam.core.words import first_few, paragraphs
from oam.documents.passages import excerpts, split
from oam.documents.room import Room
from oam.families.step import Step
from oam.store.progress import ProgressBar

_PART_TOKENS = 8192
"""With its notes. A small model reads a longer text more slowly, and misses more of it."""
_PARTS_PER_NOTE = 6
"""Notes may take this fraction of a part, so that each round leaves much less to read."""
_PASSAGES_PER_PART = 32
_REQUEST = (
    "Above is one part of a long text. Someone who cannot see it has to do the task below from"
    " your notes on all the parts. Write brief notes on this part: all that the task needs from"
    " it, with exact names and numbers, and nothing that it does not say.\n\nThe task:\n{task}"
    "\n\nWrite only your notes on this part."
)


async def notes_on(
    contents: Sequence[Content], room: Room, sampling: OptionChanges
) -> Sequence[Content]:
    """Notes that fit the room. While they do not, they are read in parts in their turn."""
    schema = room.step.schema
    form = f"The answer's JSON Schema: {spaced(schema.document)}" if schema else ""
    request = _REQUEST.format(task=paragraphs(room.step.instructions, room.prompt, form))
    size = min(room.model.info.context_size, _PART_TOKENS)
    note_tokens = max(1, min(size // _PARTS_PER_NOTE, await room.free_tokens() // 2))
    reading = await Room(
        room.model, Step(entries=[]), request, (), size - note_tokens
    ).for_a_share()
    options: OptionChanges = {**sampling, "max_tokens": note_tokens}

    notes = await _read(contents, reading, options)
    tell(
        f"the files do not fit the context window, so all {len(contents)} were read in"
        f" {len(notes)} part(s), and the answer is made from notes on each"
    )
    while not await room.holds(notes):
        longer = notes
        notes = await _read(longer, reading, options, are_notes=True)
        if len(framed(notes)) >= len(framed(longer)):
            problem = "the notes on the parts do not fit the context window, and get no shorter"
            raise OamError("context_size_exceeded", problem)
    return notes


async def _read(
    contents: Sequence[Content], room: Room, options: OptionChanges, *, are_notes: bool = False
) -> list[Content]:
    parts = [part async for part in _parts(contents, room)]
    notes, cut_off = [], []
    with ProgressBar(parts, desc="Joining notes" if are_notes else "Reading", unit="part") as bar:
        for number, part in enumerate(bar, 1):
            prompt = paragraphs(framed(part), room.prompt)
            outcome = await Agent(model=room.model).respond(prompt, **options)
            assert isinstance(outcome, Completed)
            name = f"notes on part {number} of {len(parts)}"
            if not are_notes:
                name += f": {first_few([content.label or content.name for content in part])}"
            notes.append(Content(name, "text", outcome.text.strip()))
            if outcome.truncated:
                cut_off.append(str(number))
    if cut_off:
        tell(
            f"the {'joined ' if are_notes else ''}notes on part(s) {first_few(cut_off)} were cut"
            f" off at {options['max_tokens']} tokens, so the answer may miss what those end with"
        )
    return notes


async def _parts(contents: Sequence[Content], room: Room) -> AsyncIterator[list[Content]]:
    passages = split(contents, max(1, await room.free_tokens() // _PASSAGES_PER_PART))
    start = 0
    while start < len(passages):
        # Many are shorter than they may be, but to try all that are left would take ever longer.
        following = passages[start : start + 16 * _PASSAGES_PER_PART]
        count = await room.first_that_fit(contents, following)
        yield excerpts(contents, following[:count])
        start += count
