"""A conversation on the command line: its files, tools and MCP servers, and then its model."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from oam.agent.agent import Agent
from oam.agent.blocking import Stream
from oam.agent.options import changed
from oam.agent.policy import checked_choice
from oam.attachments.attachment import Attachment, Content, read_attachment
from oam.attachments.collection import contents_of, read_attachments
from oam.cli.console.printers import Printer
from oam.cli.console.questions import is_attended, typed_input
from oam.cli.talking import transcripts
from oam.cli.talking.approving import TerminalGate
from oam.cli.talking.private_state import PrivateState, upgrade_stored
from oam.cli.talking.saving import Saver
from oam.cli.talking.session_flags import SessionFlags
from oam.core.errors import OamError
from oam.core.events import Completed, Event, Paused
from oam.core.images import check_count
from oam.core.json import JSONObject
from oam.core.notices import redirected
from oam.core.settings import state_folder
from oam.core.transcript import Prompt
from oam.core.turn import Options
from oam.models.choice import open_model, open_warm_model
from oam.models.model import Model, check_can_think
from oam.models.retrying import Retrying
from oam.models.scripted import SCRIPTED
from oam.tools.approval import ToolRules, check_patterns, gated
from oam.tools.mcp.config import Configured, users_servers
from oam.tools.mcp.toolset import McpTools
from oam.tools.tool import checked_set, set_warnings
from oam.wire.conversation import Conversation, saving_to


class Session:
    """Input is checked before `open`, since the model may take minutes to download."""

    def __init__(self, flags: SessionFlags, printer: Printer) -> None:
        self._flags = flags
        self.printer = printer
        upgrade_stored()
        self.saver = Saver(flags)
        self.conversation, self._state = Conversation(), PrivateState()
        if flags.resume is not None:
            self.conversation, self._state = transcripts.load(flags.resume)
        # Instructions from a temporary file may hold the files of a chat.
        is_temporary = self.saver.temporary is not None
        self._cacheable_instructions = (
            flags.instructions or "",
            "" if is_temporary else self.conversation.instructions.text,
        )
        if not self.conversation.paused:  # then it is the copy from a failed save, and stays
            self.saver.temporary = None
        self._disarmed = transcripts.disarmed(self.conversation)
        own = tuple(t for t in self.conversation.tools if t.name not in self._state.mcp_tools)
        tools = flags.read_tools(own)
        self.conversation = self.conversation.reconfigured(
            flags.instructions, own if tools is None and self._state.mcp_tools else tools
        )
        check_count(len(flags.image))
        self.attachments, self.file_notices = read_attachments(flags.file)
        self.attachments += [read_attachment(path, is_image=True) for path in flags.image]

    @contextmanager
    def connected(self) -> Iterator[None]:
        """With the MCP servers running, and their tools in the conversation."""
        flags, own = self._flags, self.conversation.tools
        with (
            redirected(lambda text: self.printer.notice(text)),
            McpTools(
                *flags.mcp or self._state.mcp or self._usual_servers(),
                token=flags.mcp_token,
                timeout_seconds=flags.mcp_timeout,
                hide=() if flags.mcp else self._state.hidden_tools,
                taken=[tool.name for tool in own if tool not in self._disarmed],
                ask_input=typed_input if is_attended() else None,
            ) as mcp,
        ):
            self.printer.connected(mcp)
            for notice in self.file_notices:
                self.printer.notice(notice)
            self._offer(mcp)
            tools = self.conversation.tools
            self.printer.warn(set_warnings(tools))
            checked_choice(changed(Options(), flags.options()).tool_choice, tools)
            yield

    def _usual_servers(self) -> list[Configured]:
        return users_servers() if self._flags.takes_config and self._flags.resume is None else []

    def _offer(self, mcp: McpTools) -> None:
        """Joins the tools, hides some, and puts the rest behind the terminal's gate."""
        flags, own, state = self._flags, self.conversation.tools, self._state
        names = tuple(tool.name for tool in mcp)
        tools = [*(tool for tool in own if tool.name not in names), *mcp]
        newly_hidden = tuple(p for p in flags.hide_tool if p not in state.hidden_tools)
        check_patterns("--allow-tool", flags.allow_tool, tools)
        check_patterns("--hide-tool", newly_hidden, tools)
        offered = checked_set(ToolRules(flags.allow_tool, flags.hide_tool).applied(tools))
        if names or len(offered) < len(own):
            self.conversation = self.conversation.reconfigured(None, offered)
        gate = TerminalGate(lambda: self.printer.make_room())
        self.conversation = replace(self.conversation, tools=gated(offered, gate))
        hidden = flags.hide_tool if flags.mcp else state.hidden_tools + newly_hidden
        self._state = replace(
            state, mcp=mcp.sources, mcp_tools=names, hidden_tools=hidden, forgotten_mcp=()
        )

        if external := [tool.name for tool in self._disarmed if tool in tools]:
            self.printer.notice(
                f"{flags.resume} was not saved here, or has been changed, so its command tools"
                f" are external until --tools or --mcp names them: {', '.join(external)}"
            )
        if state.forgotten_mcp and not flags.mcp:
            self.printer.notice(
                "these MCP servers were stored with values that may be secret, and have been"
                f" forgotten; name their config with --mcp: {', '.join(state.forgotten_mcp)}"
            )

    @property
    def model_name(self) -> str | None:
        return self._flags.model or os.environ.get("OAM_MODEL") or self._state.model

    @property
    def context_size(self) -> int | None:
        return self._flags.context_size or self._state.context_size

    def open(self) -> Agent:
        return Agent(
            model=self._opened(self.model_name, self.conversation), history=self.conversation
        )

    def switch(self, agent: Agent, name: str, *, must_see: bool) -> None:
        """The conversation goes on with another model. If that fails, the present one stays."""
        state, model = self._state, None
        try:
            model = self._opened(name, agent.conversation)
            if must_see and not model.info.sees_images:
                raise OamError("usage", f"{model.info.name} cannot see the attached images")
            if self._flags.options().get("think"):
                check_can_think(model)
            agent.model, model, state = model, agent.model, self._state
        finally:
            self._state = state
            if model:
                model.close()

    def _opened(self, name: str | None, talk: Conversation) -> Model:
        flags = self._flags
        open_ = open_warm_model if flags.takes_config else open_model
        model = open_(name, context_size=self.context_size, permissive=flags.permissive)
        if flags.verbose and model.info.tool_format:
            self.printer.say(f"Model: {model.info.name}. {model.info.description}")
        self._state = replace(self._state, context_size=self.context_size)
        if name and model.info.name != SCRIPTED:
            is_local = model.info.controls_decoding  # its own name does not depend on the folder
            self._state = replace(self._state, model=model.info.name if is_local else name)
        prompts = [entry for entry in talk.history if isinstance(entry, Prompt)]
        unseen = sum(prompt.unreadable_images for prompt in prompts)
        if not model.info.sees_images:
            unseen += sum(len(prompt.images) for prompt in prompts)
        if unseen:
            self.printer.notice(f"the model cannot see the {unseen} image(s) in the conversation")
        return Retrying(model, flags.retries) if flags.retries else model

    def contents(
        self, attachments: Sequence[Attachment], model: Model, *, must_fit: bool = True
    ) -> list[Content]:
        """Call it while `connected`, which takes its notices."""
        window = model.info.context_size if must_fit else None
        return contents_of(attachments, sees_images=model.info.sees_images, window=window)

    def save_as(self, agent: Agent, path: Path) -> None:
        self.saver.check(path)
        self.saver.save(self._document(agent), path)

    def save_turn(self, agent: Agent) -> Path | None:
        """After it has completed or paused. Returns the file that holds it, if one does."""
        saver, path = self.saver, None
        if agent.conversation.paused:
            path = saver.save_paused(self._document(agent))
        else:
            if saver.target:
                path = saver.save_completed(self._document(agent))
            saver.drop_temporary()
        return path

    async def fill_disk_cache(self, agent: Agent, *, is_saved: bool) -> None:
        """With what the user has saved, or else with the command line's instructions and tools."""
        if is_saved or agent.conversation.instructions.text in self._cacheable_instructions:
            await agent.model.persist(conversation=is_saved)

    def _document(self, agent: Agent) -> JSONObject:
        with saving_to(state_folder()):
            return transcripts.document_of(agent.conversation, agent.model.info, self._state)


async def follow(stream: Stream[Event], printer: Printer) -> Completed[Any] | Paused:
    async with stream:
        async for event in stream:
            if isinstance(event, Completed | Paused):
                return event
            printer.progress(event)
    raise AssertionError("a turn ends with its outcome")
