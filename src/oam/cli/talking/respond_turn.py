"""`oam respond`: from checked input to an exit code."""

import asyncio
import sys
from collections.abc import Sequence

from msgspec.structs import replace

from oam.agent.agent import Agent
from oam.attachments.attachment import Content, images_of
from oam.attachments.framing import framed
from oam.cli.console.printers import EventPrinter, Printer, TextPrinter
from oam.cli.console.terminal import is_terminal
from oam.cli.exit_codes import CALLS_PENDING
from oam.cli.given_schema import read_schema
from oam.cli.talking.asking import ask_at_the_terminal
from oam.cli.talking.code_blocks import first_block
from oam.cli.talking.counting import counting_model, token_report
from oam.cli.talking.large_files import LargeFiles
from oam.cli.talking.paused_files import is_temporary
from oam.cli.talking.request_body import read_request, with_flags
from oam.cli.talking.respond_input import Flags
from oam.cli.talking.session import Session, follow
from oam.cli.talking.stray_paths import check_stray_paths
from oam.core.errors import OamError
from oam.core.events import Completed, Paused
from oam.core.files import STDIN, source_name
from oam.core.images import Image
from oam.core.json import well_formed
from oam.core.thinking import budget_of
from oam.core.transcript import Entry, Prompt, current_turn
from oam.core.words import paragraphs
from oam.families.step import Step
from oam.models.estimate import estimated_tokens

_PIPED_SHARE = 0.25
"""Piped text that takes more of the window than this is something to read, not a question."""


def printer_for(flags: Flags) -> Printer:
    if flags.as_json or flags.events:
        return (EventPrinter if flags.events else Printer)(verbose=flags.verbose)
    return TextPrinter(verbose=flags.verbose, streams=flags.stream and not flags.code)


def run(flags: Flags, printer: Printer) -> int:
    try:
        return _Respond(flags, printer).run()
    except OamError as error:
        printer.fail(error)
        raise
    except KeyboardInterrupt:
        printer.fail(OamError("cancelled", "interrupted"))
        raise


def _prompt(contents: Sequence[Content], text: str, images: tuple[Image, ...]) -> Prompt:
    return Prompt(well_formed(paragraphs(framed(contents), text)), images=images)


class _Respond:
    def __init__(self, flags: Flags, printer: Printer) -> None:
        self._flags = flags
        self._printer = printer
        stray = check_stray_paths(flags.prompt, has_files=bool(flags.file or flags.image))
        self._session = session = Session(flags, printer)
        session.file_notices += stray
        self._schema = None if flags.schema is None else read_schema(flags.schema)
        self._options = flags.options()
        self._outputs = flags.read_outputs()
        self._begun: Sequence[Entry] = ()
        self._typed = self._piped = ""
        talk = session.conversation
        if flags.prompt or session.attachments or flags.count_tokens:
            talk.check_not_paused()
        if talk.paused or self._outputs:
            talk.check_outputs(self._outputs)
        elif flags.messages is None:
            session.attachments, self._typed, self._piped = flags.read_prompt(session.attachments)
        else:
            self._take_request(flags.messages)

    def _take_request(self, path: str) -> None:
        """Flags win over the request's own tools, schema and options."""
        flags, talk, request = self._flags, self._session.conversation, read_request(path)
        entries = request.entries
        entries = [Prompt("")] * (not isinstance(current_turn(entries)[0], Prompt)) + entries
        self._begun = current_turn(entries)
        self._schema = self._schema or request.schema
        self._options = with_flags(request.options, self._options)
        names = {tool.name for tool in talk.tools}
        tools = [tool for tool in request.tools if tool.name not in names]
        if tools and not (flags.may_pause or flags.count_tokens):
            self._printer.notice(
                f"the tools in {source_name(path)} cannot be run, and are left out"
            )
            tools = []
        instructions = paragraphs(flags.instructions or "", request.instructions)
        talk = talk.reconfigured(instructions, [*talk.tools, *tools])
        self._session.conversation = replace(talk, history=tuple(entries[: -len(self._begun)]))

    def run(self) -> int:
        with self._session.connected(), asyncio.Runner() as runner:
            self._printer.warn(self._schema.warnings if self._schema else ())
            if self._flags.count_tokens:
                return self._count(runner)
            return self._answer(self._session.open(), runner)

    def _entries(self, contents: Sequence[Content]) -> Sequence[Entry]:
        prompt = self._flags.joined(self._typed, self._piped)
        return self._begun or [_prompt(contents, prompt, images_of(contents))]

    def _fitted_entries(self, agent: Agent, runner: asyncio.Runner) -> Sequence[Entry]:
        """With passages of the files, or notes on them, where the window cannot hold them."""
        flags, session = self._flags, self._session
        contents = session.contents(session.attachments, agent.model, must_fit=flags.strict)
        if flags.strict or self._begun:
            return self._entries(contents)
        documents, prompt = contents, flags.joined(self._typed, self._piped)
        if estimated_tokens(self._piped) > _PIPED_SHARE * agent.model.info.context_size:
            documents = [*contents, Content(source_name(STDIN), "text", self._piped)]
            prompt = self._typed
        files = LargeFiles(documents, self._options, runner)
        room = files.room(agent, well_formed(prompt), images_of(contents), self._schema)
        if files.fit(room):
            return self._entries(contents)
        if flags.whole:
            shown = files.read_whole(room)
        else:
            shown = files.pick(room, ". --whole reads every part")
        return [_prompt(shown, prompt, room.images)]

    def _count(self, runner: asyncio.Runner) -> int:
        session, flags = self._session, self._flags
        model, talk = counting_model(session, self._printer), session.conversation
        contents = session.contents(session.attachments, model, must_fit=False)
        step = Step(
            instructions=talk.instructions.text,
            entries=[*talk.history, *self._entries(contents)],
            tools=talk.tools,
            schema=self._schema,
            thought_budget=budget_of(flags.options().get("think")),
        )
        report = runner.run(token_report(model, step, contents, flags.context_output_reserve))
        self._printer.counted(report)
        if flags.strict and not report["fits"]:
            problem = f"the input takes {report['total']} tokens, and {report['budget']} fit"
            raise OamError("context_size_exceeded", problem)
        return 0

    def _answer(self, agent: Agent, runner: asyncio.Runner) -> int:
        session, flags, printer = self._session, self._flags, self._printer
        may_pause = not all(tool.run for tool in agent.conversation.tools)
        if isinstance(printer, TextPrinter) and may_pause and not is_terminal(sys.stdout):
            # A script that gets exit 10 must find the calls alone on stdout.
            printer.streams = False
        if self._outputs:
            stream = agent.stream_resume(self._outputs, schema=self._schema, **self._options)
        else:
            entries = self._fitted_entries(agent, runner)
            stream = agent.stream_from(entries, schema=self._schema, **self._options)
        outcome = runner.run(follow(stream, printer))
        while isinstance(outcome, Paused) and flags.ask_tools:
            if (typed := ask_at_the_terminal(outcome.calls)) is None:
                break
            outcome = runner.run(follow(agent.stream_resume(typed), printer))

        more = {}
        if flags.code and isinstance(outcome, Completed):
            more["language"], code = first_block(outcome.text)
            outcome = replace(outcome, text=code)
        try:
            path = session.save_turn(agent)
        except OamError:
            if isinstance(outcome, Completed):  # its tools have run, so it cannot be asked again
                printer.finish(outcome, **more)
            raise
        if path:
            more["transcript"] = well_formed(str(path))
        printer.finish(outcome, **more)
        is_saved = path is not None and not is_temporary(path)
        runner.run(session.fill_disk_cache(agent, is_saved=is_saved))
        return CALLS_PENDING if isinstance(outcome, Paused) else 0
