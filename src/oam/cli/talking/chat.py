"""`oam chat`."""

import asyncio
import os
import re
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from oam.attachments.attachment import images_of
from oam.attachments.framing import framed
from oam.cli.console.keyboard import line_reader
from oam.cli.console.printers import Printer
from oam.cli.console.terminal import is_terminal, write
from oam.cli.exit_codes import CALLS_PENDING, EXIT_CODES
from oam.cli.signals import interrupting_signal
from oam.cli.talking.asking import ask_for_outputs
from oam.cli.talking.large_files import LargeFiles
from oam.cli.talking.session import Session, follow
from oam.cli.talking.session_flags import SessionFlags
from oam.core.errors import OamError
from oam.core.events import Completed, Paused, Usage
from oam.core.json import well_formed
from oam.core.words import paragraphs
from oam.families.step import Step
from oam.tools.command import Command

_COMMAND = re.compile(r"/([a-z]+)(?:\s+(.*))?", re.DOTALL)
_HELP = (
    "Commands: /tools, /model [NAME], /reset, /save FILE, /usage, /exit."
    " Start with // to send a line with a /."
)


class ChatFlags(SessionFlags, frozen=True, kw_only=True):
    context_status: bool = False
    strict: bool = False
    history_variable: str = "OAM_HISTFILE"
    leaving_words: tuple[str, ...] = ()

    def stdin_readers(self) -> list[str]:
        return [*super().stdin_readers(), "the chat"]


class Chat:
    def __init__(self, flags: ChatFlags, new_printer: Callable[[], Printer]) -> None:
        self._flags = flags
        self._new_printer = new_printer
        self._session = Session(flags, new_printer())
        saver = self._session.saver
        if saver.target and saver.files.holds_another(saver.target):
            raise OamError(
                "usage",
                f"{saver.target} holds a conversation; go on with it with --resume {saver.target},"
                " or choose another name",
            )
        self._is_saved = False
        """The last step that the model has read is in the user's transcript."""
        self._is_typed = is_terminal(sys.stdin)
        self._runner = asyncio.Runner()
        self._usage = Usage()
        self._status = 0

    @property
    def _printer(self) -> Printer:
        return self._session.printer

    def run(self) -> int:
        """From a pipe, the exit code is that of the last turn or command."""
        with self._session.connected(), self._runner:
            self._begin()
            with suppress(EOFError):
                if self._agent.conversation.paused:
                    self._guarded(lambda: self._turn(None))
                while not self._agent.conversation.paused:
                    self._guarded(self._take_line)
            self._runner.run(self._session.fill_disk_cache(self._agent, is_saved=self._is_saved))
        return 0 if self._is_typed else self._status

    def _begin(self) -> None:
        """Images join the first prompt, and files the instructions, if they fit."""
        session, strict = self._session, self._flags.strict
        self._agent = agent = session.open()
        contents = session.contents(session.attachments, agent.model, must_fit=strict)
        self._images = images_of(contents)
        files = LargeFiles(contents, self._flags.options(), self._runner)
        self._large_files: LargeFiles | None = None
        if not (strict or files.fit(files.room(agent, "", self._images))):
            self._large_files = files
        elif text := framed(contents):
            instructions = paragraphs(agent.conversation.instructions.text, text)
            agent.conversation = agent.conversation.reconfigured(instructions, None)
        self._printer.flush_notices()
        self._read = line_reader(os.environ.get(self._flags.history_variable))
        if self._is_typed:
            self._printer.say(f"{agent.model.info.name}. /help lists the commands; Ctrl-D leaves.")

    def _guarded(self, action: Callable[[], None]) -> None:
        """What fails or is interrupted leaves the conversation as it was."""
        self._session.printer, before = self._new_printer(), self._agent.conversation
        try:
            action()
        except OamError as error:
            self._printer.fail(error)
            self._printer.say(error.message, "Error")
            self._status = EXIT_CODES[error.code]
        except KeyboardInterrupt:
            self._printer.fail(OamError("cancelled", "interrupted"))
            if interrupting_signal() != signal.SIGINT or not self._is_typed:
                raise
            self._printer.say("(stopped)")
        if self._agent.conversation.paused:
            self._agent.conversation = before

    def _take_line(self) -> None:
        line = well_formed(self._read("you> ")).strip()
        if line.lower() in self._flags.leaving_words:
            raise EOFError
        if command := _COMMAND.fullmatch(line):
            self._obey(command[1], command[2])
        elif line:
            self._turn(line.removeprefix("/") if line.startswith("//") else line)

    def _turn(self, line: str | None) -> None:
        """Without a line, the paused turn goes on."""
        agent, printer, flags = self._agent, self._printer, self._flags
        outcome: Completed[Any] | Paused
        self._is_saved = False
        if line is None:
            turn = agent.conversation.paused
            assert turn and turn.round
            outcome = Paused(calls=turn.round.pending, text="", usage=turn.usage)
        else:
            printer.asked(line)
            if files := self._large_files:
                passages = files.pick(files.room(agent, line, self._images))
                line = paragraphs(framed(passages), line)
            stream = agent.stream(line, images=self._images, **flags.options())
            outcome = self._runner.run(follow(stream, printer))
        while isinstance(outcome, Paused):
            printer.end_line()
            try:
                outputs = ask_for_outputs(outcome.calls, self._read)
            except EOFError:
                path = self._session.save_turn(agent)
                printer.finish(outcome, transcript=well_formed(str(path)))
                self._status = CALLS_PENDING
                raise
            outcome = self._runner.run(follow(agent.stream_resume(outputs), printer))
        self._images, self._usage, self._status = (), self._usage + outcome.usage, 0
        printer.finish(outcome)
        self._is_saved = self._session.save_turn(agent) is not None
        if flags.context_status:
            printer.say(self._fill())

    def _obey(self, name: str, argument: str | None) -> None:
        agent, usage = self._agent, self._usage
        match name:
            case "exit" | "quit":
                raise EOFError
            case "help":
                write(_HELP)
            case "tools":
                tools = [tool for tool in agent.conversation.tools if not tool.is_withdrawn]
                for tool in tools:
                    kind = "command" if isinstance(tool.run, Command) else "MCP"
                    about = " ".join(tool.description.split())
                    write(f"{tool.name} ({kind if tool.run else 'external'}): {about}")
                if not tools:
                    write("There are no tools.")
            case "model" if argument:
                self._session.switch(agent, argument.strip("'\""), must_see=bool(self._images))
                self._printer.flush_notices()
                self._is_saved = False
                write(f"The conversation goes on with {agent.model.info.name}.")
            case "model":
                on_disk = ", ".join(_language_models()) or "none"
                write(f"This is {agent.model.info.name}; /model NAME changes. On disk: {on_disk}")
            case "reset":
                agent.conversation = replace(agent.conversation, history=())
                self._session.saver.files.start_afresh()
                write("The conversation starts afresh.")
            case "save" if path := argument or self._flags.save_transcript:
                path = os.path.expanduser(path.strip("'\""))  # noqa: PTH111
                self._session.save_as(agent, Path(path))
                write(f"Saved {path}")
            case "save":
                raise OamError("usage", "/save needs a file's name")
            case "usage":
                read = f"{usage.input_tokens} in ({usage.cached_input_tokens} cached)"
                write(f"Tokens: {read}, {usage.output_tokens} out. {self._fill()}")
            case _:
                raise OamError("usage", f"/{name} is not a command. {_HELP}")

    def _fill(self) -> str:
        talk, model = self._agent.conversation, self._agent.model
        step = Step(instructions=talk.instructions.text, entries=talk.history, tools=talk.tools)
        used, size = self._runner.run(model.count_tokens(step)), model.info.context_size
        return f"Context: {used}/{size} tokens ({used / size:.0%})"


def _language_models() -> list[str]:
    from oam.engine.llama.metadata import read_header  # loads llama.cpp
    from oam.models.pool import pool

    names = []
    for model in pool.on_disk():
        with suppress(OamError):  # a damaged file is no choice either
            if not read_header(model.path).is_encoder:
                names.append(model.name)
    return names
