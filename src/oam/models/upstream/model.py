"""A step on a server, checked: where its reply falls short, a JSON schema gets the call."""

import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing

from msgspec.structs import replace

from oam.core.calls import ToolCall
from oam.core.errors import CutOff, OamError, Overflow, Refused
from oam.core.events import Usage
from oam.core.json import JSON, JSONObject, dumps, json_within
from oam.families.step import Step
from oam.models.estimate import estimated_input, estimated_tokens
from oam.models.guided import guided_call
from oam.models.model import (
    DEFAULT_CONTEXT_SIZE,
    Delta,
    ModelInfo,
    StepEnd,
    overflow_error,
)
from oam.models.upstream.address import Address
from oam.models.upstream.client import Client
from oam.models.upstream.profile import Profile
from oam.models.upstream.reply import Reply, names_the_marker
from oam.models.upstream.request import (
    chat_body,
    lengthened,
    response_formats,
    thinking_fields,
    tool_fields,
)
from oam.tools.tool import RESPOND_DIRECTLY

logger = logging.getLogger("oam")
PARALLEL_STEPS = 256
_WORDS_BEFORE_A_CALL = 400
"""In characters. A reply that must call and says more than this is not going to."""
_REMEMBERED_SCHEMAS = 256
_THOUGHT_SENT = "what the server sent as the answer has turned out to be a thought; ask again"
_PAST_HALF_TOKENS = 128
"""Ollama cuts a long prompt to half the window, and half of the first tokens that it keeps."""

Items = AsyncGenerator[Delta | StepEnd]


def describe(profile: Profile, context_size: int | None) -> ModelInfo:
    sizes = filter(None, (context_size, profile.window))
    return ModelInfo(
        profile.model,
        min(sizes, default=DEFAULT_CONTEXT_SIZE),
        takes_penalties=True,
        takes_logit_bias=profile.takes_logit_bias,
        sees_images=profile.sees_images,
        thinks=True,
        estimates_tokens=True,
        parallel_steps=PARALLEL_STEPS,
    )


class UpstreamModel:
    def __init__(self, address: Address, profile: Profile, context_size: int | None) -> None:
        self.info = describe(profile, context_size)
        self._knows_window = bool(context_size or profile.window)
        self._profile = profile
        self._client = Client(address, profile.model)
        self._refused_formats: dict[str, int] = {}

    async def count_tokens(self, step: Step) -> int:
        return estimated_input(step)

    async def fits(self, step: Step, limit_tokens: int) -> bool:
        return not self._knows_window or estimated_input(step) <= limit_tokens

    async def step(self, step: Step) -> Items:
        if self._profile.cuts_prompts and not await self.fits(step, self.info.context_size - 1):
            raise await overflow_error(self, step)
        run = _Run(step, self._client, self._profile, self._refused_formats)
        try:
            async with aclosing(run.items()) as items:
                async for item in items:
                    if (thought := run.new_thought()) and step.thought_budget:
                        yield Delta("", item.usage, thought=thought)
                    yield item
        except OamError as error:
            if error.code != "context_size_exceeded":
                raise
            # The server says that it does not fit, whatever our estimate of either count says.
            tokens = estimated_input(step)
            limit = (self.info.context_size if self._knows_window else tokens) - 1
            raise Overflow(error.message, max(tokens, limit + 1), limit) from None

    async def persist(self, *, conversation: bool) -> None:
        """The server keeps its own cache."""

    def close(self) -> None:
        self._client.close()


class _Run:
    """One step, which may take several requests."""

    def __init__(
        self, step: Step, client: Client, profile: Profile, refused_formats: dict[str, int]
    ) -> None:
        self._step = step
        self._client = client
        self._profile = profile
        self._refused_formats = refused_formats
        self._usage = Usage()
        self._sent_chars = 0
        self._replies: list[Reply] = []
        self._sent_thought_chars = 0

    def new_thought(self) -> str:
        """What the model has thought since this was last asked, in whichever request."""
        thought = "\n\n".join(reply.thought for reply in self._replies if reply.thought)
        fresh, self._sent_thought_chars = thought[self._sent_thought_chars :], len(thought)
        return fresh

    async def items(self) -> Items:
        step, profile = self._step, self._profile
        is_forced = step.mode == "required"
        if step.mode != "disallowed":
            calls: list[ToolCall] | None = None
            is_native = profile.shows_tools is not False and not step.by_name
            if is_native and not (is_forced and profile.forces_calls is False):
                async with aclosing(self._native()) as items:
                    async for item in items:
                        if isinstance(item, Delta):
                            yield item
                        elif item.calls or item.cut_off or not step.schema:
                            yield item
                            return
                        else:
                            calls = []
            try:
                calls = await self._guided() if calls is None else calls
            except CutOff:
                yield StepEnd((), self._usage, "call")
                return
            if calls:
                yield StepEnd(calls, self._usage)
                return
            if self._sent_chars:
                yield StepEnd((), self._usage)
                return
        reply = Reply()
        async with aclosing(self._answer(step, reply)) as chunks:
            async for _ in chunks:
                yield self._delta(reply)
        yield StepEnd((), self._usage, "answer" if reply.finish_reason == "length" else None)

    async def _native(self) -> Items:
        """Offers the tools as tools. Ends without a `StepEnd` if the reply cannot be trusted."""
        step, profile, reply = self._step, self._profile, Reply()
        is_forced = step.mode == "required"
        # A response format would keep many servers from calling, so that is asked for afterwards.
        plain = chat_body(replace(step, schema=None), keeps_calls=True)
        is_live = profile.shows_tools and not (is_forced or step.schema)
        try:
            async with aclosing(self._request(plain | tool_fields(step), reply, step)) as chunks:
                async for _ in chunks:
                    is_prose = not reply.may_be_call_text
                    yield self._delta(reply) if is_live and is_prose else Delta("", self._usage)
                    is_unwanted = is_forced or (step.schema and profile.shows_tools)
                    if is_unwanted and len(reply.text) > _WORDS_BEFORE_A_CALL and is_prose:
                        break
        except Refused as error:
            if not any(word in error.message.lower() for word in ("tool", "function", "grammar")):
                raise
            self._learn(error.message, is_forced=is_forced)
            return

        calls, is_cut_off = reply.calls(), reply.finish_reason == "length"
        if reply.has_calls:
            profile.shows_tools = True
            if is_cut_off:
                yield StepEnd((), self._usage, "call")
            elif calls and (not is_forced or all(map(self._is_valid, calls))):
                if not (is_forced or step.schema or reply.is_call_text):
                    yield self._delta(reply)
                yield StepEnd(calls, self._usage)
        elif is_forced:
            if not (is_cut_off and reply.may_be_call_text):
                self._learn("a call was required, and none came", is_forced=True)
        elif reply.is_call_text and any(tool.name in reply.text for tool in step.enabled):
            self._learn("a call came as text", is_forced=False)
        elif profile.shows_tools or await self._read_the_tools(plain, reply):
            if not step.schema:
                yield self._delta(reply)
            yield StepEnd((), self._usage, "answer" if is_cut_off and not step.schema else None)

    async def _read_the_tools(self, plain: JSONObject, reply: Reply) -> bool:
        """If the prompt is as long without the tools, the server has dropped them."""
        without = await self._prompt_tokens(plain | {"max_tokens": 1}) if reply.usage else None
        if reply.usage and without and reply.usage.input_tokens > without:
            self._profile.shows_tools = True
        else:
            self._learn("there is no sign that the tools reach the model", is_forced=False)
        return bool(self._profile.shows_tools)

    async def _prompt_tokens(self, body: JSONObject) -> int | None:
        probe = Reply()
        async with aclosing(self._client.complete(body, probe)) as chunks:
            async for _ in chunks:
                pass
        return probe.usage.input_tokens if probe.usage else None

    async def _was_cut(self, body: JSONObject, tokens: int) -> bool:
        """A prompt may be just as long as a cut one. But only a cut one stays so when it grows."""
        if not (self._profile.cuts_prompts and (window := self._profile.window)):
            return False
        if tokens >= window:
            return True
        is_suspect = tokens == window - 1 or 0 <= tokens - window // 2 <= _PAST_HALF_TOKENS
        return is_suspect and await self._prompt_tokens(lengthened(body)) == tokens

    def _learn(self, finding: str, *, is_forced: bool) -> None:
        what = "forced calls" if is_forced else "calls"
        logger.info("the upstream's %s now go through a JSON schema: %s", what, finding)
        if is_forced:
            self._profile.forces_calls = False
        else:
            self._profile.shows_tools = False

    def _is_valid(self, call: ToolCall) -> bool:
        if call.name == RESPOND_DIRECTLY:
            return self._step.may_decline
        tools = (tool for tool in self._step.enabled if tool.name == call.name)
        return any(not tool.parameters.problem(call.arguments) for tool in tools)

    async def _guided(self) -> list[ToolCall]:
        call = await guided_call(self._step, self._ask)
        if self._step.mode == "required":
            return [call]
        return [] if call.name == RESPOND_DIRECTLY else [call]

    async def _ask(self, step: Step) -> JSON:
        reply = Reply()
        async with aclosing(self._answer(step, reply)) as chunks:
            async for _ in chunks:
                pass
        if reply.finish_reason == "length":
            raise CutOff("generation_failed", "the call was cut off")
        try:
            return json_within(reply.text)
        except ValueError:
            return None

    async def _answer(self, step: Step, reply: Reply) -> AsyncGenerator[None]:
        """A request without tools, under the strictest response format that the server takes."""
        body = chat_body(step, keeps_calls=bool(self._profile.shows_tools))
        formats = response_formats(step.schema.shape) if step.schema else [{}]
        key, first_error = dumps(formats[0]), None
        for index in range(self._refused_formats.get(key, 0), len(formats)):
            try:
                async with aclosing(self._request(body | formats[index], reply, step)) as chunks:
                    async for _ in chunks:
                        yield
            except Refused as error:
                first_error = first_error or error
                continue
            if first_error and len(self._refused_formats) < _REMEMBERED_SCHEMAS:
                self._refused_formats[key] = index
            return
        assert first_error
        raise first_error

    async def _request(self, body: JSONObject, reply: Reply, step: Step) -> AsyncGenerator[None]:
        before, read = self._usage, estimated_input(step)
        takes_budget = self._profile.takes_thought_budget
        body = body | thinking_fields(step.thought_budget, takes_budget=takes_budget)
        if reply not in self._replies:
            self._replies.append(reply)
        async with aclosing(self._apart_from_thought(body, reply, step)) as chunks:
            async for _ in chunks:
                self._usage = before + (reply.usage or Usage(read, 0, len(reply.text) // 4))
                yield
        if not reply.usage:
            written = estimated_tokens(reply.text + dumps(reply.calls() or ""))
            thought = estimated_tokens(reply.thought)
            self._usage = before + Usage(read, 0, written + thought, thought)
        elif await self._was_cut(body, reply.usage.input_tokens):
            problem = f"the input does not fit the server's window of {self._profile.window} tokens"
            raise OamError("context_size_exceeded", problem)

    async def _apart_from_thought(
        self, body: JSONObject, reply: Reply, step: Step
    ) -> AsyncGenerator[None]:
        """Fills `reply`, and learns whether the server's template opens a thought for the model."""
        known, is_asked = self._profile.opens_thought, bool(step.thought_budget)
        opens, sent_chars = known.get(is_asked), self._sent_chars
        reply.may_begin_in_thought = opens or (opens is None and not names_the_marker(body))
        reply.holds_text = is_asked or bool(opens)
        async with aclosing(self._client.complete(body, reply)) as chunks:
            async for _ in chunks:
                if reply.began_in_thought and not opens:
                    opens = known[is_asked] = True
                    if self._sent_chars > sent_chars:  # the next attempt holds its text back
                        raise OamError("generation_failed", _THOUGHT_SENT)
                if opens and reply.finish_reason == "length":
                    reply.cut_off_in_thought()
                yield
        if reply.may_begin_in_thought and reply.finish_reason == "stop" and not step.schema:
            known.setdefault(is_asked, False)

    def _delta(self, reply: Reply) -> Delta:
        fresh, self._sent_chars = reply.text[self._sent_chars :], len(reply.text)
        return Delta(fresh, self._usage)
