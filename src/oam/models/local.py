"""A model that runs inside this process."""

import asyncio
import codecs
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing

from msgspec.structs import replace

from oam.core.calls import ToolCall, new_call_id
from oam.core.errors import OamError
from oam.core.events import Usage
from oam.core.sampling import GREEDY, Sampling
from oam.core.transcript import Calls, Output, Prompt, current_turn
from oam.engine.engine import Engine
from oam.engine.prefix_store import common_length
from oam.engine.request import Finish, Request
from oam.engine.vocabulary import Vocabulary
from oam.formats.calls import parse_calls
from oam.formats.prompt import PromptWriter
from oam.formats.steering import ANSWER, CALLS, PROSE, Steering
from oam.formats.step import Step
from oam.models.model import ModelInfo, StepEnd, cut_off_error
from oam.tools.tool import RESPOND_DIRECTLY

_SAMPLE_CHARS_PER_TOKEN = 16
_RETRY_SAMPLING = Sampling(temperature=0.7, top_p=0.95)


class LocalModel:
    def __init__(
        self,
        info: ModelInfo,
        engine: Engine,
        vocabulary: Vocabulary,
        writer: PromptWriter,
        unload: Callable[[], None],
    ) -> None:
        self.info = info
        self._engine = engine
        self._vocabulary = vocabulary
        self._writer = writer
        self._steering = Steering(writer.family, vocabulary)
        self._unload = unload
        self._is_closed = False
        self._last: tuple[Step, Sequence[int]] | None = None

    async def fits(self, step: Step, limit_tokens: int) -> bool:
        _, count = await asyncio.to_thread(self._read, step)
        return count <= limit_tokens

    async def step(self, step: Step) -> AsyncGenerator[str | StepEnd, None]:
        prompt, count = await asyncio.to_thread(self._read, step)
        if count >= self.info.context_size:
            raise await asyncio.to_thread(self._overflow, step, count, exact=len(prompt) == count)
        run = _Run(self._engine)
        request = self._request(step, prompt)
        async with aclosing(run.pieces(request)) as pieces:
            async for piece in pieces:
                yield piece
        has_spoken = run.branch == PROSE

        if run.branch == PROSE and run.output[-1:] == [self._steering.call_token]:
            spoken = run.output[:-1]  # the model said a few words first
            request = replace(request, branches=[self._steering.calls(step)], first_bias={})
            await run.whole(_continuing(request, spoken))
        calls = self._calls(run, step)
        if run.branch == CALLS and not calls and not has_spoken:  # it only repeated itself
            request = self._request(replace(step, mode="disallowed", enabled=()), prompt)
            async with aclosing(run.pieces(request)) as pieces:
                async for piece in pieces:
                    yield piece
        self._last = step, [*prompt, *run.output]
        usage = Usage(len(prompt), run.cached_tokens, run.output_tokens)
        yield StepEnd(calls, usage, run.cut_off and not calls)

    async def persist(self, *, conversation: bool) -> None:
        if self._last:
            step, tokens = self._last
            await self._engine.persist(tokens if conversation else self._preamble(step, tokens))

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._engine.close()
            self._unload()

    def _read(self, step: Step) -> tuple[list[int], int]:
        """The prompt and its length. Of one far past the window, only a sample is tokenized."""
        if self._is_closed:
            raise OamError("model_unavailable", "the model has been closed")
        text = self._writer.text(step)
        sample = text[: _SAMPLE_CHARS_PER_TOKEN * self.info.context_size]
        tokens = self._vocabulary.encode_prompt(sample)
        if len(sample) < len(text) and len(tokens) < self.info.context_size:
            sample, tokens = text, self._vocabulary.encode_prompt(text)
        return tokens, len(tokens) * len(text) // len(sample)

    def _preamble(self, step: Step, tokens: Sequence[int]) -> Sequence[int]:
        """The start of `tokens` that owes nothing to the conversation."""
        for text in ("a", "1"):
            other, _ = self._read(
                replace(step, entries=[Prompt(text)], schema=None, rejection=None)
            )
            tokens = tokens[: common_length(tokens, other)]
        return tokens

    def _overflow(self, step: Step, count: int, *, exact: bool) -> OamError:
        _, fixed = self._read(replace(step, entries=[Prompt("")]))
        outputs = [entry for entry in step.entries if not isinstance(entry, Output)]
        results = count - self._read(replace(step, entries=outputs))[1]
        shares = f"instructions, tools and schema take {fixed:,}"
        shares += f", tool results {results:,}" if results > 0 else ""
        return OamError(
            "context_size_exceeded",
            f"the input takes {'' if exact else 'about '}{count:,} tokens ({shares}), and the"
            f" context window holds {self.info.context_size:,}",
        )

    def _request(self, step: Step, prompt: Sequence[int]) -> Request:
        json_sampling = prose_sampling = step.sampling
        if not step.sampling.is_set:
            seed = step.sampling.seed
            # Greedy decoding would only write a refused answer again.
            json_sampling = replace(_RETRY_SAMPLING, seed=seed) if step.rejection else GREEDY
            prose_sampling = replace(self._writer.family.prose_sampling, seed=seed)
        room = self.info.context_size - len(prompt)
        return Request(
            prompt,
            self._steering.branches(step),
            min(step.max_tokens or room, room),
            json_sampling,
            prose_sampling,
            self._steering.first_bias(step),
        )

    def _calls(self, run: "_Run", step: Step) -> list[ToolCall]:
        """The step's calls, less any that the round before has just made."""
        if run.branch != CALLS:
            return [ToolCall(new_call_id(), RESPOND_DIRECTLY, {})] if step.may_decline else []
        if run.cut_off:
            raise cut_off_error("a tool call", step, run.output_tokens)
        rounds = [entry.calls for entry in current_turn(step.entries) if isinstance(entry, Calls)]
        made = [(call.name, call.arguments) for call in (rounds[-1] if rounds else ())]
        text = b"".join(self._vocabulary.pieces[token] for token in run.output).decode()
        return [call for call in parse_calls(text) if (call.name, call.arguments) not in made]


class _Run:
    """A step's requests to the engine: usually one. Describes the latest, and totals the usage."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self.branch = ""
        self.output: list[int] = []
        self.cut_off = False
        self.cached_tokens = 0
        self.output_tokens = 0

    async def whole(self, request: Request) -> None:
        async for _ in self.pieces(request):
            pass

    async def pieces(self, request: Request) -> AsyncGenerator[str, None]:
        """The text of an answer as it comes, whole characters only. Calls yield nothing."""
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        has_begun = False
        async with aclosing(self._engine.generate(request)) as items:
            async for item in items:
                if isinstance(item, Finish):
                    self.cached_tokens = self.cached_tokens if self.branch else item.cached_tokens
                    self.branch, self.output = item.branch, list(item.tokens)
                    self.cut_off = item.cut_off
                    self.output_tokens += len(item.tokens)
                elif item.branch in (PROSE, ANSWER):
                    text = decoder.decode(item.data)
                    if text := text if has_begun else text.lstrip():
                        has_begun = True
                        yield text


def _continuing(request: Request, tokens: Sequence[int]) -> Request:
    room = request.max_tokens - len(tokens)
    return replace(request, prompt=[*request.prompt, *tokens], max_tokens=room)
