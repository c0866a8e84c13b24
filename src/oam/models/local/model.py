"""One step on the engine."""

import asyncio
import copy
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import aclosing

from msgspec.structs import replace

from oam.core.calls import ToolCall, new_call_id
from oam.core.errors import OamError
from oam.core.events import Usage
from oam.core.json import JSONObject
from oam.core.notices import tell_once
from oam.decoding.branches import CALLS, DECLINED, PROSE, UNKNOWN_TOOL
from oam.engine.engine import Engine
from oam.engine.request import Finish, LogitBias, Request
from oam.engine.runner import Logits
from oam.engine.vocabulary import Vocabulary
from oam.families.format import Format
from oam.families.open_call import OpenCallReader
from oam.families.parsing import parse_calls
from oam.families.prompt import PromptWriter
from oam.families.step import Step
from oam.families.thinking import Thinking
from oam.models.local.input import Input, InputEncoder, LayOut
from oam.models.local.measured import MeasuredPrompts
from oam.models.local.output import OutputReader
from oam.models.local.profile import Profile
from oam.models.local.requests import RequestWriter
from oam.models.local.thought import ThoughtReader
from oam.models.model import Delta, ModelInfo, StepEnd, overflow_error
from oam.tools.tool import RESPOND_DIRECTLY


class LocalModel:
    def __init__(
        self,
        info: ModelInfo,
        engine: Engine,
        vocabulary: Vocabulary,
        format_: Format,
        profile: Profile,
        unload: Callable[[], None],
        lay_out: LayOut | None = None,
    ) -> None:
        self.info = replace(
            info, thinks=format_.thinking is not None, takes_logit_bias=True, takes_prefill=True
        )
        self.format = format_
        self._engine = engine
        self._vocabulary = vocabulary
        self._unload = unload
        self._lay_out = lay_out
        self._is_closed = False
        self._has_yet_to_tell = not format_.is_own_syntax
        self._last: tuple[Step, Sequence[int]] | None = None
        self._asides: dict[str, tuple[Step, Sequence[int]]] = {}
        self.use(profile)

    def use(self, profile: Profile) -> None:
        """For the steps that begin from now on."""
        vocabulary, window = self._vocabulary, self.info.context_size
        shows_images = self._lay_out is not None
        writer = PromptWriter(self.format, vocabulary, profile.listing, shows_images=shows_images)
        self.profile = profile
        self.info = replace(self.info, guards=profile.guards)
        self._encoder = InputEncoder(writer, vocabulary, window, self._lay_out)
        self._measured = MeasuredPrompts()
        self._requests = RequestWriter(self.format, vocabulary, profile.biases, window)

    def for_one_caller(self) -> LocalModel:
        """The same model, but it persists only the steps that were run through it."""
        view = copy.copy(self)
        view._last, view._asides = None, {}
        return view

    async def count_tokens(self, step: Step) -> int:
        measured = self._measured  # of the profile that the prompt is written under
        prompt = await self._input(step)
        measured.keep(step, prompt)
        return prompt.size

    async def fits(self, step: Step, limit_tokens: int) -> bool:
        return await self.count_tokens(step) <= limit_tokens

    async def step(self, step: Step) -> AsyncGenerator[Delta | StepEnd]:
        if step.tools and self._has_yet_to_tell:
            self._has_yet_to_tell = False
            tell_once(
                f"{self.info.name}: its chat template shows no call syntax that oam can learn, so"
                " calls are asked for in oam's own wording. `oam eval --tune` measures how well."
            )
        bias = self._requests.bias(step)
        request = await self._first_request(step, bias)
        prompt, spent = request.prompt, Usage(len(request.prompt))
        if (thinking := self.format.thinking) and self.format.thought_budget(step):
            thought = ThoughtReader(thinking, self._vocabulary, len(request.prompt))
            async with aclosing(self._think(step, request, thinking, thought)) as deltas:
                async for delta in deltas:
                    yield delta
            request, spent = self._requests.after_a_thought(step, request, thought), thought.usage
        output = self._requests.reader(step, spent)
        open_call = OpenCallReader(self.format.syntaxes, _shapes(step))
        while True:
            finish = None
            async with aclosing(self._engine.generate(request)) as items:
                async for item in items:
                    if isinstance(item, Finish):
                        finish = item
                    elif bias and bias.spoke_against_a_call:  # such a call is not shown early
                        yield replace(output.add(item), is_doubted=bias.overruled_a_call)
                    elif item.branch == CALLS and step.reports_open_call:
                        so_far = open_call.add(self._bytes(item.tokens))
                        yield replace(output.add(item), open_call=so_far)
                    else:
                        yield output.add(item)
                    if output.call_start:
                        break
            if finish is None:
                request = await asyncio.to_thread(self._requests.after_prose, step, request, output)
            elif finish.branch == UNKNOWN_TOOL and not step.may_decline:
                request = self._requests.after_an_unknown_tool(step, request, output)
            else:
                break
            output.go_on()
        if step.is_aside:
            self._asides[step.instructions] = step, request.prompt
        elif spent.thought_tokens:  # no later prompt holds the thought, so it is not persisted
            self._last = step, prompt
        else:
            self._last = step, [*request.prompt, *finish.tokens]
        if finish.branch == PROSE:
            yield output.flush()
        end = self._end(step, finish, output)
        yield replace(end, is_doubted=bool(end.calls and bias and bias.spoke_against_a_call))

    async def first_logits(self, step: Step) -> tuple[Logits, list[int]]:
        """The first token's logits without any bias, and the tokens that open a call."""
        seen: list[Logits] = []
        request = await self._first_request(step, seen.append)
        async for _ in self._engine.generate(replace(request, max_tokens=1)):
            pass
        return seen[0], self._requests.call_openers.usual

    async def persist(self, *, conversation: bool) -> None:
        if self._last:
            step, tokens = self._last
            kept = tokens if conversation else self._encoder.preamble(step, tokens)
            await self._engine.persist(kept)
        while self._asides:
            _, (step, tokens) = self._asides.popitem()
            await self._engine.persist(self._encoder.preamble(step, tokens))

    def close(self) -> None:
        if not self._is_closed:
            self._is_closed = True
            self._engine.close()
            self._unload()

    async def _input(self, step: Step) -> Input:
        if self._is_closed:
            raise OamError("model_unavailable", "the model has been closed")
        return self._measured.take(step) or await asyncio.to_thread(self._encoder.encode, step)

    async def _first_request(self, step: Step, bias: LogitBias | None) -> Request:
        prompt = await self._input(step)
        if prompt.size >= self.info.context_size:
            raise await overflow_error(self, step)
        return await asyncio.to_thread(self._requests.first, step, prompt, bias)

    async def _think(
        self, step: Step, first: Request, thinking: Thinking, thought: ThoughtReader
    ) -> AsyncGenerator[Delta]:
        request = self._requests.thought(step, first, thinking)
        async with aclosing(self._engine.generate(request)) as items:
            async for item in items:
                if isinstance(item, Finish):
                    thought.is_cut_off = item.ending != "whole"
                    break
                yield thought.add(item)
                if thought.is_closed:
                    break

    def _end(self, step: Step, finish: Finish, output: OutputReader) -> StepEnd:
        if finish.ending != "whole":
            return StepEnd(
                usage=output.usage,
                cut_off="call" if finish.branch == CALLS else "answer",
                is_endless=finish.ending == "endless",
            )
        if finish.branch in (DECLINED, UNKNOWN_TOOL):
            return StepEnd([ToolCall(new_call_id(), RESPOND_DIRECTLY, {})], output.usage)
        if finish.branch != CALLS:
            return StepEnd((), output.usage)
        text = self._bytes(finish.tokens).decode()
        return StepEnd(parse_calls(text, self.format.syntaxes, _shapes(step)), output.usage)

    def _bytes(self, tokens: Sequence[int]) -> bytes:
        return b"".join(self._vocabulary.pieces[token] for token in tokens)


def _shapes(step: Step) -> dict[str, JSONObject]:
    return {tool.name: tool.parameters.shape for tool in step.enabled}
