"""A model that runs inside this process."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing
from typing import NamedTuple

from msgspec.structs import replace

from oam.core.calls import ToolCall, new_call_id
from oam.core.errors import OamError
from oam.core.images import Image
from oam.core.sampling import GREEDY, Sampling
from oam.core.transcript import Prompt
from oam.engine.engine import Engine
from oam.engine.pictures import Tile
from oam.engine.prefix_store import common_length
from oam.engine.request import Finish, Request
from oam.engine.vocabulary import IMAGE, Vocabulary
from oam.formats.calls import parse_calls
from oam.formats.chains import is_baseless, putting_off, sources_first
from oam.formats.prompt import PromptWriter
from oam.formats.review import reviewed
from oam.formats.steering import CALLS, DECLINED, PROSE, Steering
from oam.formats.step import Step
from oam.models.local_output import OutputReader
from oam.models.model import Delta, ModelInfo, StepEnd, overflow_error, unrepeated
from oam.tools.tool import RESPOND_DIRECTLY, Tool

_SAMPLE_CHARS_PER_TOKEN = 16
_RETRY_SAMPLING = Sampling(temperature=0.7, top_p=0.95)


LayOut = Callable[[Image], tuple[list[int], dict[int, Tile]]]


class _Input(NamedTuple):
    tokens: list[int]
    tiles: dict[int, Tile]
    size: int
    """Of a prompt far past the window, only a sample is tokenized, and this is an estimate."""


class LocalModel:
    def __init__(
        self,
        info: ModelInfo,
        engine: Engine,
        vocabulary: Vocabulary,
        writer: PromptWriter,
        steering: Steering,
        unload: Callable[[], None],
        lay_out: LayOut | None = None,
    ) -> None:
        self._lay_out = lay_out
        self.info = info
        self._engine = engine
        self._vocabulary = vocabulary
        self._writer = writer
        self._steering = steering
        self._unload = unload
        self._is_closed = False
        self._last: tuple[Step, Sequence[int]] | None = None

    async def count_tokens(self, step: Step) -> int:
        return (await asyncio.to_thread(self._read, step)).size

    async def fits(self, step: Step, limit_tokens: int) -> bool:
        return await self.count_tokens(step) <= limit_tokens

    async def step(self, step: Step) -> AsyncGenerator[Delta | StepEnd, None]:
        prompt = await asyncio.to_thread(self._read, step)
        if prompt.size >= self.info.context_size:
            raise await overflow_error(self, step)
        output = OutputReader(self._vocabulary, prompt.size)
        request = await asyncio.to_thread(self._request, step, prompt)
        put_off: ToolCall | None = None
        while True:
            async with aclosing(self._engine.generate(request)) as items:
                async for item in items:
                    if isinstance(item, Finish):
                        finish = item
                    else:
                        yield output.add(item)
            calls = self._calls(finish, step)
            new_calls = unrepeated(calls, step)
            if self._writer.family.needs_review and is_baseless(new_calls, step):
                new_calls = []
            if finish.branch == PROSE and finish.tokens[-1:] == [self._steering.call_token]:
                spoken = finish.tokens[:-1]  # the model said a few words first
                request = replace(
                    request,
                    prompt=[*prompt.tokens, *spoken],
                    branches=[await asyncio.to_thread(self._steering.calls, step)],
                    max_tokens=request.max_tokens - len(spoken),
                    lean=None,
                )
                output.take_back(1)
            elif (
                calls and not (new_calls or output.has_spoken) and (other := _instead(step, calls))
            ):
                step, prompt = other, await asyncio.to_thread(self._read, other)
                request = await asyncio.to_thread(self._request, step, prompt)
                output.take_back(len(finish.tokens))
            elif not put_off and (sources := self._sources_first(new_calls, step)):
                put_off = new_calls[0]
                looking_up = replace(step, mode="required", may_decline=False, enabled=sources)
                branches = [await asyncio.to_thread(self._steering.calls, looking_up)]
                request = replace(request, branches=branches, lean=None)
                output.take_back(len(finish.tokens))
            else:
                break
        self._last = step, [*request.prompt, *finish.tokens]
        calls = calls if step.mode == "required" and not new_calls else new_calls
        if put_off and calls:
            calls = [putting_off(calls[0], put_off.name)]
        if finish.cut_off and not calls:
            yield StepEnd((), output.usage, "call" if finish.branch == CALLS else "answer")
        else:
            yield StepEnd(calls, output.usage)

    async def persist(self, *, conversation: bool) -> None:
        if self._last:
            step, tokens = self._last
            await self._engine.persist(tokens if conversation else self._preamble(step, tokens))

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._engine.close()
            self._unload()

    def _read(self, step: Step) -> _Input:
        if self._is_closed:
            raise OamError("model_unavailable", "the model has been closed")
        text, *after_images = self._writer.text(step).split(IMAGE)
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
        return _Input(tokens, tiles, size)

    def _sampled(self, text: str, *, is_start: bool) -> tuple[list[int], int]:
        sample = text[: _SAMPLE_CHARS_PER_TOKEN * self.info.context_size]
        tokens = self._vocabulary.encode_prompt(sample, is_start=is_start)
        if len(sample) < len(text) and len(tokens) < self.info.context_size:
            sample, tokens = text, self._vocabulary.encode_prompt(text, is_start=is_start)
        return tokens, len(tokens) * len(text) // max(len(sample), 1)

    def _preamble(self, step: Step, tokens: Sequence[int]) -> Sequence[int]:
        """The start of `tokens` that owes nothing to the conversation."""
        for text in ("a", "1"):
            other = self._read(replace(step, entries=[Prompt(text)], schema=None, rejection=None))
            tokens = tokens[: common_length(tokens, other.tokens)]
        return tokens

    def _request(self, step: Step, prompt: _Input) -> Request:
        given, usual = step.sampling, self._writer.family.prose_sampling
        if not given.is_set:
            # Greedy decoding would only write a refused answer again.
            json_sampling = _with(given, _RETRY_SAMPLING if step.rejection else GREEDY)
            prose_sampling = _with(given, usual)
        elif given.temperature is None:
            json_sampling = prose_sampling = replace(given, temperature=usual.temperature)
        else:
            json_sampling = prose_sampling = given
        room = self.info.context_size - prompt.size
        return Request(
            prompt.tokens,
            self._steering.branches(step),
            min(step.max_tokens or room, room),
            json_sampling,
            prose_sampling,
            self._steering.lean(step),
            step.top_logprobs,
            prompt.tiles,
        )

    def _calls(self, finish: Finish, step: Step) -> list[ToolCall]:
        if finish.branch == DECLINED:
            return [ToolCall(new_call_id(), RESPOND_DIRECTLY, {})]
        if finish.branch != CALLS or finish.cut_off:
            return []
        calls = parse_calls(b"".join(self._vocabulary.pieces[t] for t in finish.tokens).decode())
        return reviewed(calls, step) if self._writer.family.needs_review else calls

    def _sources_first(self, calls: list[ToolCall], step: Step) -> list[Tool]:
        is_doubted = self._writer.family.needs_review and len(calls) == 1
        return sources_first(calls[0], step) if is_doubted else []


def _with(given: Sampling, defaults: Sampling) -> Sampling:
    return replace(
        given, temperature=defaults.temperature, top_p=defaults.top_p, top_k=defaults.top_k
    )


def _instead(step: Step, repeated: list[ToolCall]) -> Step | None:
    """What to run when the model only repeated itself: an answer or, if it must, other calls."""
    if step.mode != "required":
        return replace(step, mode="disallowed", enabled=())
    others = [tool for tool in step.enabled if all(call.name != tool.name for call in repeated)]
    return replace(step, enabled=others) if others else None
