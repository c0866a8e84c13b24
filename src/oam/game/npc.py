"""A character: a persona, its memory, its tools, and its conversation with the player."""

import asyncio
import logging
from collections.abc import AsyncGenerator, Iterable, Sequence
from contextlib import aclosing, suppress

from msgspec import Struct
from msgspec.structs import replace

from oam.agent.agent import Agent, ModelLike, ToolLike, as_model, as_tool
from oam.agent.blocking import Stream, wait_for
from oam.agent.loop import TurnLoop
from oam.agent.policy import lenient_choice
from oam.agent.summary import as_lines, summary_of
from oam.core.calls import ToolOutput, ToolRecord
from oam.core.errors import CutOff, OamError
from oam.core.events import (
    Completed,
    GuardIntervened,
    ModelStep,
    Partial,
    Text,
    Thought,
    ToolCallCompleted,
    ToolCallStarted,
    Usage,
)
from oam.core.json import JSON, JSONObject, Place
from oam.core.transcript import Answer, Calls, Entry, Output, Prompt, older_turns, turn_starts
from oam.core.turn import Options, Turn
from oam.core.words import paragraphs
from oam.game import replies, saves
from oam.game.agreement import Agreement
from oam.game.asking import BLOCKED, Tolerant, as_text, runnable
from oam.game.lines import Emotion, LineDelta, LineReset, Shown
from oam.game.memory import Memory, Notebook
from oam.game.options import NPCOptions
from oam.game.persona import Persona
from oam.game.replies import Said
from oam.game.world import WorldState, shortened
from oam.game.world_tools import world_tools
from oam.models.model import warm
from oam.tools.tool import Tool, checked_set

logger = logging.getLogger("oam")

_FALLBACK_LINES = (
    "Let us speak of something else.",
    "I have nothing to say to that.",
    "Hm. Ask me another time.",
)
_SPEAKER = "Player:"
_SILENCE = "(says nothing)"
_STEP_TOKENS = 512
"""Unless the options say otherwise. A model that runs on would fill the window."""
_RETRY_RESULTS = 6
_RETRY_RESULT_CHARS = 400
_SUMMARY_TOKENS = 160
_SUMMARY_REQUEST = (
    "In at most four sentences, note what {name} should remember of this: who the player is, and"
    " what was asked, bought or promised."
)
_BARK_REQUEST = "Say one short remark aloud, in character, to nobody in particular."


class Reply(Struct, frozen=True, kw_only=True):
    line: str
    emotion: str
    player_options: tuple[str, ...] = ()
    ends_conversation: bool = False
    tool_calls: tuple[ToolRecord, ...] = ()
    relationship: int
    is_fallback: bool = False
    truncated: bool = False
    """The token limit cut the reply off. It has no suggestions, and its line may be unfinished."""
    usage: Usage = Usage()


Event = (
    Emotion | LineDelta | LineReset | GuardIntervened | ToolCallStarted | ToolCallCompleted | Reply
)


class NPC:
    """A turn that fails or is cancelled leaves history and memory as they were.

    `tools` are as for `Agent`, and must be able to run. Turns wait for each other.
    """

    def __init__(
        self,
        persona: Persona,
        *,
        tools: Iterable[ToolLike] = (),
        world: WorldState | None = None,
        memory: Memory | None = None,
        options: NPCOptions | None = None,
        model: ModelLike = None,
    ) -> None:
        self.persona = persona
        self.world = world
        self.memory = memory or Memory()
        self.history: tuple[Entry, ...] = ()
        """The turns that have not been summed up in `memory.summary`."""
        self.configure(tools, options or NPCOptions())
        self.model = as_model(model)
        self._turns = asyncio.Lock()
        self._compaction: asyncio.Task[None] | None = None
        self._reading_ahead: asyncio.Task[None] | None = None
        self._fallbacks_used = 0

    def configure(self, tools: Iterable[ToolLike], options: NPCOptions) -> None:
        """Replace both, or neither if they do not go together."""
        own = runnable(tuple(map(as_tool, tools)))
        world = self.world
        built_in = (
            world_tools(world, options.world_readable, options.world_writable) if world else []
        )
        together = checked_set([*built_in, *Notebook(self.memory, options).tools(), *own])
        for choice in filter(None, (options.grounding_tool, options.tool_choice)):
            lenient_choice(choice, together)
        if unknown := {*options.unasked_tools} - {tool.name for tool in together}:
            raise OamError("usage", f"'options.unaskedTools': there is no tool {min(unknown)!r}")
        self.tools, self.options, self._world_tools = own, options, built_in

    @property
    def all_tools(self) -> list[Tool]:
        """With the built-in ones."""
        return self._tools_with(Notebook(self.memory, self.options))

    @property
    def turn_count(self) -> int:
        return len(turn_starts(self.history))

    async def talk(
        self, line: str, *, context: JSON = None, tool_choice: str | None = None
    ) -> Reply:
        """One turn. `context` is text or JSON that holds for this turn alone."""
        async with self.stream(line, context=context, tool_choice=tool_choice) as events:
            (reply,) = [event async for event in events if isinstance(event, Reply)]
        return reply

    def talk_sync(
        self, line: str, *, context: JSON = None, tool_choice: str | None = None
    ) -> Reply:
        return wait_for(self.talk(line, context=context, tool_choice=tool_choice))

    def stream(
        self, line: str, *, context: JSON = None, tool_choice: str | None = None
    ) -> Stream[Event]:
        """As `talk`, but event by event. The last one is the `Reply`."""
        return Stream(self._turn(line, context, tool_choice))

    async def bark(self, situation: JSON = None) -> str:
        """A remark outside the conversation: no history, memory, tools or secrets."""
        options = self.options
        agent = Agent(
            self._persona_text(), model=self.model, max_tokens=options.bark_maximum_tokens
        )
        agent.options = replace(agent.options, temperature=options.temperature)
        prompt = paragraphs(self._world_summary(), as_text(situation), _BARK_REQUEST)
        outcome = await agent.respond(prompt)
        assert isinstance(outcome, Completed)
        if outcome.truncated:
            limit = f"barkMaximumTokens, which is {options.bark_maximum_tokens}"
            raise CutOff("generation_failed", f"the remark was cut off at {limit}")
        if line := replies.from_text(outcome.text, self.persona, options, is_whole=True).line:
            return line
        raise OamError("generation_failed", "the model said nothing")

    def bark_sync(self, situation: JSON = None) -> str:
        return wait_for(self.bark(situation))

    async def prewarm(self) -> None:
        """Have the model read all but the player's line now, so that the reply comes sooner."""
        instructions = self._instructions(is_text=self.options.reply_format == "text")
        tools = self.all_tools
        tools = [] if self._choice(None, tools) == "none" else tools
        entries = [*self.history, Prompt(paragraphs(self._world_summary(), _SPEAKER))]
        await warm(self.model, instructions, tools, entries=entries)

    async def settle(self) -> None:
        """Wait for a summary that is being written in the background."""
        task = self._compaction
        if task and task.get_loop() is asyncio.get_running_loop():
            await asyncio.wait([task])

    def reset(self, *, clear_memory: bool = False) -> None:
        """Forget the conversation."""
        self.close()
        self.history = ()
        self.memory = Memory() if clear_memory else self.memory

    def close(self) -> None:
        """Stop any work in the background. Nothing is lost."""
        _cancel(self._compaction)
        _cancel(self._reading_ahead)

    def state(self) -> JSONObject:
        """The save: plain JSON, without the tools, the world or the model."""
        instructions = self._persona_text()
        return saves.encode(self.persona, self.memory, self.options, instructions, self.history)

    @classmethod
    def restore(
        cls,
        state: JSON,
        *,
        tools: Iterable[ToolLike] = (),
        world: WorldState | None = None,
        options: NPCOptions | None = None,
        model: ModelLike = None,
    ) -> NPC:
        """From `state()`. `options` replace the saved ones."""
        place = Place("the save", ("state",))
        persona, memory, history = saves.decode(state, place)
        options = options or saves.read_options(state.get("options"), place.at("options"))
        npc = cls(persona, tools=tools, world=world, memory=memory, options=options, model=model)
        npc.history = history
        return npc

    async def _turn(self, line: str, context: JSON, choice: str | None) -> AsyncGenerator[Event]:
        async with self._turns:
            await self.settle()
            _cancel(self._reading_ahead)
            options, summary = self.options, self._world_summary()
            notebook, shown = Notebook(self.memory, options), Shown()
            tools, spoken = self._tools_with(notebook), f"{_SPEAKER} {as_text(line) or _SILENCE}"
            prompt = paragraphs(summary, as_text(context), spoken)
            first = turn = self._new_turn(prompt, self._choice(choice, tools))
            schema = replies.reply_schema(self.persona, options, spoken)
            unasked = [*options.unasked_tools, *(tool.name for tool in notebook.tools())]
            agreement = Agreement(as_text(line) or _SILENCE, unasked)
            said: Said | None = None
            for is_text in {"automatic": (False, True), "text": (True,)}.get(
                options.reply_format, (False,)
            ):
                try:
                    answer = self._answer(turn, tools, None if is_text else schema, agreement)
                    async with aclosing(answer) as items:
                        async for item in items:
                            if isinstance(item, Said):
                                said = item
                                for event in shown.update(said.emotion, said.line):
                                    yield event
                            else:
                                yield item
                    break
                except CutOff:
                    if not (said and said.line):
                        raise
                    said = Said(said.emotion, said.line, truncated=True)
                    break
                except OamError as error:
                    if error.code not in BLOCKED:
                        raise
                    said, blocked = None, error
                    turn = self._new_turn(paragraphs(_findings(first.records), prompt), "none")
            if said is None and not options.fallback_on_guardrail:
                raise blocked

            is_fallback = not (said and said.line)
            final = said or Said(None, "")
            text, emotion = (
                final.line or self._fallback(),
                final.emotion or self.persona.default_emotion,
            )
            for event in shown.update(emotion, text):
                yield event
            usage = Usage()
            if said:  # nothing from here on waits, so a turn is either whole or undone
                usage = first.usage + (Usage() if turn is first else turn.usage)
                rounds = [entry for entry in first.entries if isinstance(entry, Calls | Output)]
                self.history += (Prompt(spoken), *rounds, Answer(text))
                self.memory = notebook.memory
                self._compact_if_due()
                if self.model.info.controls_decoding and not final.ends_conversation:
                    self._reading_ahead = asyncio.create_task(self._read_ahead())
        yield Reply(
            line=text,
            emotion=emotion,
            player_options=final.player_options,
            ends_conversation=final.ends_conversation,
            tool_calls=tuple(first.records),
            relationship=self.memory.relationship,
            is_fallback=is_fallback,
            truncated=final.truncated,
            usage=usage,
        )

    async def _answer(
        self, turn: Turn, tools: Sequence[Tool], schema: Tolerant | None, agreement: Agreement
    ) -> AsyncGenerator[Said | GuardIntervened | ToolCallStarted | ToolCallCompleted]:
        """The last `Said` is the whole answer."""
        persona, options, is_text = self.persona, self.options, schema is None
        instructions = self._instructions(is_text=is_text)
        loop = TurnLoop(
            self.model,
            instructions,
            tools,
            self.history,
            turn,
            schema,
            own_guards={"agreement": agreement.judge},
        )
        async with aclosing(loop.run({})) as events:
            async for event in events:
                if isinstance(event, Text):
                    yield replies.from_text(event.text, persona, options, is_whole=False)
                elif isinstance(event, Completed) and is_text:
                    said = replies.from_text(event.text, persona, options, is_whole=True)
                    yield replace(said, truncated=event.truncated)
                elif isinstance(event, Partial | Completed):
                    is_whole = isinstance(event, Completed)
                    yield replies.from_object(event.value, persona, options, is_whole=is_whole)
                elif isinstance(event, GuardIntervened | ToolCallStarted | ToolCallCompleted):
                    yield event
                else:
                    assert isinstance(event, ModelStep | Thought)

    def _new_turn(self, prompt: str, choice: str) -> Turn:
        options = Options(
            tool_choice=choice,
            max_tool_rounds=self.options.max_tool_rounds,
            max_tool_calls=self.options.max_tool_calls,
            max_tokens=self.options.maximum_response_tokens or _STEP_TOKENS,
            temperature=self.options.temperature,
        )
        return Turn(entries=[Prompt(prompt)], options=options)

    def _choice(self, given: str | None, tools: Sequence[Tool]) -> str:
        choice = given or self.options.grounding_tool or self.options.tool_choice
        try:
            return lenient_choice(choice, tools)
        except OamError as error:
            raise OamError("invalid_request", error.message) from None

    def _tools_with(self, notebook: Notebook) -> list[Tool]:
        return [*self.tools, *self._world_tools, *notebook.tools()]

    def _persona_text(self) -> str:
        return "\n".join(filter(None, [self.persona.instructions, self.options.extra_instructions]))

    def _instructions(self, *, is_text: bool) -> str:
        """What changes comes last, so that the persona stays cached."""
        threshold, secrets = (
            self.options.secrets_unlock_at_relationship,
            "; ".join(self.persona.secrets),
        )
        form = replies.form_rule(self.persona, self.options, is_text=is_text)
        parts = [self._persona_text(), form, self.memory.instructions]
        if secrets and threshold is None:
            parts.append(f"Secrets that you guard, and tell only for a very good reason: {secrets}")
        elif secrets and threshold is not None and self.memory.relationship >= threshold:
            parts.append(f"Secrets that you now trust the player with, if asked: {secrets}")
        return "\n".join(parts)

    def _world_summary(self) -> str:
        return self.world.summary(self.options.world_context_paths) if self.world else ""

    def _fallback(self) -> str:
        lines = self.options.fallback_lines or _FALLBACK_LINES
        self._fallbacks_used += 1
        return lines[(self._fallbacks_used - 1) % len(lines)]

    async def _read_ahead(self) -> None:
        """While the player reads. If this fails, the next turn meets the cause and reports it."""
        with suppress(OamError, RuntimeError):  # the latter, if the interpreter is exiting
            await self.settle()
            await self.prewarm()

    def _compact_if_due(self) -> None:
        after, keep = self.options.compact_after_turns, self.options.keep_recent_turns
        if after and self.turn_count >= max(after, keep + 1):
            self._compaction = asyncio.create_task(self._compact(older_turns(self.history, keep)))

    async def _compact(self, older: Sequence[Entry]) -> None:
        name = self.persona.name
        text = paragraphs(self.memory.summary or "", as_lines(older, user="", model=name))
        request = _SUMMARY_REQUEST.format(name=name)
        try:
            summary = await summary_of(self.model, text, _SUMMARY_TOKENS, request)
        except OamError as error:
            logger.warning("%s's history is kept whole, as its summary failed: %s", name, error)
            return
        except RuntimeError:  # the interpreter is exiting, and runs no more work on threads
            return
        if self.history[: len(older)] == older:
            self.history = self.history[len(older) :]
            self.memory = replace(self.memory, summary=summary)


def _cancel(task: asyncio.Task[None] | None) -> None:
    if task and not task.done():
        task.get_loop().call_soon_threadsafe(task.cancel)


def _findings(records: Sequence[ToolRecord]) -> str:
    found = [record for record in records if not record.is_error][:_RETRY_RESULTS]
    return "\n".join(
        f"{r.call.name}: {shortened(ToolOutput(r.output).text, _RETRY_RESULT_CHARS)}" for r in found
    )
