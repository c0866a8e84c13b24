"""A step as the tokens and image tiles that the engine reads."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from oam.core.errors import OamError
from oam.core.images import Image
from oam.core.transcript import Prompt
from oam.engine.pictures import Tile
from oam.engine.prefix_store import common_length
from oam.engine.vocabulary import IMAGE, Vocabulary
from oam.families.prompt import PromptWriter
from oam.families.step import Raw, Step
from oam.models.local.envelope import enveloped

_SAMPLE_CHARS_PER_TOKEN = 16

LayOut = Callable[[Image], tuple[list[int], dict[int, Tile]]]


class Input(NamedTuple):
    tokens: list[int]
    tiles: dict[int, Tile]
    size: int
    """Of a prompt far past the window, only a sample is tokenized, and this is an estimate."""


class InputEncoder:
    def __init__(
        self, writer: PromptWriter, vocabulary: Vocabulary, window: int, lay_out: LayOut | None
    ) -> None:
        self._writer = writer
        self._vocabulary = vocabulary
        self._window = window
        self._lay_out = lay_out

    def encode(self, step: Step) -> Input:
        if step.raw:
            tokens, size = self._sampled(self._raw_text(step.raw), is_start=True)
            return Input(tokens, {}, size)
        text, *after_images = self._writer.text(enveloped(step)).split(IMAGE)
        tokens, size = self._sampled(text, is_start=True)
        tiles: dict[int, Tile] = {}
        images = [image for e in step.entries if isinstance(e, Prompt) for image in e.images]
        if self._lay_out and len(images) != len(after_images):
            raise OamError("invalid_request", "the model's chat template has no place for images")
        for image, text in zip(images, after_images, strict=False):
            assert self._lay_out
            cells, its_tiles = self._lay_out(image)
            tiles |= {len(tokens) + at: tile for at, tile in its_tiles.items()}
            words, count = self._sampled(text, is_start=False)
            tokens += cells + words
            size += len(cells) + count
        return Input(tokens, tiles, size)

    def preamble(self, step: Step, tokens: Sequence[int]) -> Sequence[int]:
        """The start of a step's `tokens` that owes nothing to the conversation."""
        examples = step.entries[:-1] if step.is_aside else []
        for text in ("a", "1"):
            entries = [*examples, Prompt(text)]
            other = self.encode(replace(step, entries=entries, schema=None, rejection=None))
            tokens = tokens[: common_length(tokens, other.tokens)]
        return tokens

    def _raw_text(self, raw: Raw) -> str:
        if not raw.suffix:
            return raw.text
        if not self._vocabulary.infill:
            raise OamError("invalid_request", "this model has no tokens to fill in before a suffix")
        before, between, after = map(self._vocabulary.text, self._vocabulary.infill)
        shield = self._vocabulary.shield
        return before + shield(raw.text) + between + shield(raw.suffix) + after

    def _sampled(self, text: str, *, is_start: bool) -> tuple[list[int], int]:
        sample = text[: _SAMPLE_CHARS_PER_TOKEN * self._window]
        tokens = self._vocabulary.encode_prompt(sample, is_start=is_start)
        if len(sample) < len(text) and len(tokens) < self._window:
            sample, tokens = text, self._vocabulary.encode_prompt(text, is_start=is_start)
        return tokens, len(tokens) * len(text) // max(len(sample), 1)
