"""One steered step on Apple's model. The SDK has no tool choice, so each mode takes a route."""

import tempfile
from collections.abc import AsyncGenerator, AsyncIterator, Sequence
from contextlib import ExitStack, aclosing, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

import apple_fm_sdk as fm

from oam.core.calls import ToolCall
from oam.core.errors import CutOff, OamError
from oam.core.events import Usage
from oam.core.json import JSON, dumps, loads
from oam.core.sampling import GREEDY, Sampling
from oam.core.transcript import Prompt
from oam.families.plain import with_requests
from oam.families.step import Step
from oam.models.apple import repairs
from oam.models.apple.capture import Capture, Inexpressible
from oam.models.apple.errors import translated
from oam.models.apple.history import sdk_transcript, without_nul
from oam.models.apple.lowering import Lowered
from oam.models.apple.streaming import snapshots
from oam.models.estimate import estimated_input, estimated_tokens, image_tokens
from oam.models.guided import guided_call, keyed_call
from oam.models.model import Delta, ModelInfo, StepEnd, Unavailable, overflow_error
from oam.tools.tool import RESPOND_DIRECTLY, Tool

NAME = "Apple Foundation Model"
_GO_ON = "Continue, using the results above."
_UNAVAILABLE = {
    "APPLE_INTELLIGENCE_NOT_ENABLED": Unavailable(
        "apple_intelligence_not_enabled", "Apple Intelligence is off; turn it on in System Settings"
    ),
    "DEVICE_NOT_ELIGIBLE": Unavailable("device_not_eligible", "this Mac cannot run Apple's model"),
    "MODEL_NOT_READY": Unavailable("model_not_ready", "Apple's model is not ready yet; try later"),
}

Items = AsyncGenerator[Delta | StepEnd]


def open_apple(context_size: int | None, *, permissive: bool) -> AppleModel | Unavailable:
    levels = fm.SystemLanguageModelGuardrails
    level = levels.PERMISSIVE_CONTENT_TRANSFORMATIONS if permissive else levels.DEFAULT
    native = fm.SystemLanguageModel(guardrails=level)
    is_available, reason = native.is_available()
    if not is_available:
        return _UNAVAILABLE.get(reason.name, Unavailable("unknown", "Apple's model is unavailable"))
    if not (window := native.context_size):
        return _UNAVAILABLE["MODEL_NOT_READY"]
    return AppleModel(native, min(window, context_size or window))


class AppleModel:
    def __init__(self, native: Any, context_size: int) -> None:
        self.info = ModelInfo(NAME, context_size, sees_images=True)
        self._native = native

    async def count_tokens(self, step: Step) -> int:
        """Counting needs macOS 26.4 and fails on images; a schema cannot be counted at all."""
        entries = [Prompt(e.text) if isinstance(e, Prompt) else e for e in step.entries]
        schema = estimated_tokens(dumps(step.schema.shape)) if step.schema else 0
        if estimated_input(step) < 8 * self.info.context_size:
            document = sdk_transcript(step.instructions, step.shown(step.tools), entries)
            with suppress(fm.FoundationModelsError):
                async with repairs.transcript(document) as past:
                    return int(await self._native.token_count(past)) + schema + image_tokens(step)
        return estimated_input(step) + schema

    async def fits(self, step: Step, limit_tokens: int) -> bool:
        return await self.count_tokens(step) <= limit_tokens

    async def step(self, step: Step) -> Items:
        # Counted first, because the SDK may report an overflow as an unknown error.
        if (count := await self.count_tokens(step)) >= self.info.context_size:
            raise await overflow_error(self, step)
        run = _Run(self._native, step, count, self.info.context_size - count)
        try:
            async with aclosing(run.items()) as items:
                async for item in items:
                    yield item
        except CutOff:
            yield StepEnd((), run.usage, "call" if step.mode == "required" else "answer")

    async def persist(self, *, conversation: bool) -> None:
        """The system keeps its own cache."""

    def close(self) -> None:
        repairs.free_retired()


class _Run:
    """One step, which may take several requests. Each has a session of its own."""

    def __init__(self, native: Any, step: Step, input_tokens: int, room: int) -> None:
        self.usage = Usage(input_tokens)
        self._native = native
        self._step = step
        self._limit = min(step.max_tokens or room, room)
        self._prompt_after_results = ""
        self._has_spoken = False

    async def items(self) -> Items:
        try:
            async with aclosing(self._routed()) as items:
                async for item in items:
                    yield item
        except OamError as error:
            may_be_the_empty_prompt = error.code in ("generation_failed", "invalid_request")
            is_after_results = not isinstance(with_requests(self._step)[-1], Prompt)
            if self._has_spoken or isinstance(error, CutOff):
                raise
            if not (may_be_the_empty_prompt and is_after_results):
                raise
            self._prompt_after_results = _GO_ON
            async with aclosing(self._routed()) as items:
                async for item in items:
                    yield item

    async def _routed(self) -> Items:
        step = self._step
        outcome: str | list[ToolCall] = []
        if step.mode == "required":
            outcome = [await self._forced()]
        elif step.mode == "allowed":
            outcome = await self._free()
        if outcome and isinstance(outcome, list):
            yield StepEnd(outcome, self.usage)
            return
        if step.schema:
            text = dumps(await self._ask(step))
            yield Delta(text, self.usage)
            yield StepEnd((), self.usage)
            return
        if isinstance(outcome, str):
            yield Delta(text := outcome, self.usage)
        else:
            text = ""
            async with (
                self._session(step) as (session, prompt),
                aclosing(snapshots(session, prompt, self._options(step.sampling))) as stream,
            ):
                async for snapshot in stream:
                    # A snapshot can end in half a character, which the next one replaces.
                    fresh = snapshot.rstrip("\ufffd")[len(text) :]
                    text += fresh
                    self._has_spoken |= bool(fresh)
                    yield Delta(fresh, self.usage + Usage(0, 0, estimated_tokens(text)))
        is_cut_off = await self._note_output(text) >= self._limit
        yield StepEnd((), self.usage, "answer" if is_cut_off else None)

    async def _forced(self) -> ToolCall:
        step = self._step
        has_definitions = any("$defs" in tool.parameters.shape for tool in step.enabled)
        if len(step.enabled) > 1 and not (step.may_decline or has_definitions or step.by_name):
            try:
                return await keyed_call(step, self._ask)
            except OamError as error:
                if error.code != "invalid_schema":
                    raise
        return await guided_call(step, self._ask)

    async def _free(self) -> str | list[ToolCall]:
        """The answer, or calls; no calls if the answer has yet to be asked for."""
        step = self._step
        try:
            if step.by_name:
                raise Inexpressible
            with translated():
                capture = Capture(step.enabled)
        except Inexpressible, OamError:
            call = await guided_call(step, self._ask)
            return [] if call.name == RESPOND_DIRECTLY else [call]
        async with self._session(step, step.enabled, capture.tools) as (session, prompt):
            options = self._options(step.sampling)
            outcome = await capture.run(session.respond(prompt, options=options))
        if isinstance(outcome, list):
            await self._note_output(dumps([[call.name, call.arguments] for call in outcome]))
        return outcome

    async def _ask(self, step: Step) -> JSON:
        assert step.schema
        lowered = Lowered(step.schema.shape)
        options = self._options(step.sampling if step.sampling.is_set else GREEDY)
        async with self._session(step) as (session, prompt):
            schema = without_nul(lowered.dialect("Response"))
            try:
                content = await session.respond(prompt, json_schema=schema, options=options)
            except fm.DecodingFailureError:
                if not step.max_tokens:
                    raise
                self.usage += Usage(0, 0, self._limit)  # how the SDK says that JSON was cut off
                raise CutOff("generation_failed", "the output was cut off") from None
        await self._note_output(text := content.to_json())
        return lowered.restored(loads(text, last_key_wins=True))

    @asynccontextmanager
    async def _session(
        self, step: Step, tools: Sequence[Tool] = (), native_tools: Sequence[Any] = ()
    ) -> AsyncIterator[tuple[Any, list[Any]]]:
        """A session that holds all but the last prompt, and that prompt."""
        entries = with_requests(step, shows_schema=False)  # the framework shows it
        last = entries[-1]
        if isinstance(last, Prompt):
            entries.pop()
        else:
            last = Prompt(self._prompt_after_results)
        with translated(), ExitStack() as stack:
            prompt = [without_nul(last.text)]
            folder = stack.enter_context(tempfile.TemporaryDirectory()) if last.images else ""
            for index, image in enumerate(last.images):  # the SDK takes files only
                (path := Path(folder, f"{index}.jpg")).write_bytes(image.jpeg)
                prompt.append(fm.ImageAttachment(path))
            async with repairs.transcript(
                sdk_transcript(step.instructions, tools, entries)
            ) as past:
                session = repairs.Session.from_transcript(past, self._native, list(native_tools))
                stack.callback(session.free_prompt)
                session.compose(prompt)
                yield session, prompt

    def _options(self, sampling: Sampling) -> Any:
        mode = None
        if sampling.temperature == 0:
            mode = fm.SamplingMode.greedy()
        elif sampling.top_k or sampling.top_p is not None or sampling.seed is not None:
            threshold = None if sampling.top_k else sampling.top_p
            mode = fm.SamplingMode.random(sampling.top_k, threshold, sampling.seed)
        return fm.GenerationOptions(mode, sampling.temperature or None, self._limit)

    async def _note_output(self, text: str) -> int:
        count = estimated_tokens(text)
        with suppress(fm.FoundationModelsError):  # as a prompt, the text would leak a handle
            count = await self._native.token_count(instructions=without_nul(text)) if text else 0
        self.usage += Usage(0, 0, count)
        return count
