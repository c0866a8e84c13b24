"""`oam respond`: from checked input to an exit code."""

import asyncio
import os
import sys
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from oam.agent.agent import Agent
from oam.agent.blocking import Stream
from oam.agent.options import changed
from oam.agent.policy import checked_choice
from oam.cli import transcripts
from oam.cli.asking import ask_for_outputs
from oam.cli.exit_codes import CALLS_PENDING
from oam.cli.printers import EventPrinter, Printer, TextPrinter
from oam.cli.private_state import PrivateState
from oam.cli.respond_input import Flags
from oam.cli.terminal import is_terminal
from oam.core.errors import OamError
from oam.core.events import Completed, Event, Paused
from oam.core.images import read_image
from oam.core.json import well_formed
from oam.core.transcript import Prompt
from oam.core.turn import Options
from oam.models.choice import open_model
from oam.models.scripted import SCRIPTED
from oam.schema.schema import load_schema
from oam.tools.tool import set_warnings
from oam.wire.conversation import Conversation


def run(flags: Flags) -> int:
    if flags.as_json or flags.events:
        printer = (EventPrinter if flags.events else Printer)(verbose=flags.verbose)
    else:
        printer = TextPrinter(verbose=flags.verbose, streams=flags.stream)
    try:
        return _respond(flags, printer)
    except OamError as error:
        printer.fail(error)
        raise
    except KeyboardInterrupt:
        printer.fail(OamError("cancelled", "interrupted"))
        raise


def _respond(flags: Flags, printer: Printer) -> int:
    # All input is checked first: the model may take minutes to download.
    conversation, saved = _conversation(flags, printer)
    schema = None if flags.schema is None else load_schema(flags.schema)
    printer.warn([*set_warnings(conversation.tools), *(schema.warnings if schema else ())])
    options, outputs, prompt = flags.options(), flags.read_outputs(), None
    checked_choice(changed(Options(), options).tool_choice, conversation.tools)
    images = [*map(read_image, flags.image)]
    if flags.prompt or images:
        conversation.check_not_paused()
    if conversation.paused or outputs:
        conversation.check_outputs(outputs)
    else:
        prompt = flags.read_prompt()
    if flags.save_transcript is not None:
        transcripts.check_writable(flags.save_transcript)

    model_name = flags.model or os.environ.get("OAM_MODEL") or saved.model
    context_size = flags.context_size or saved.context_size
    model = open_model(model_name, context_size=context_size, permissive=flags.permissive)
    if model_name and model.info.name != SCRIPTED:
        is_local = model.info.controls_decoding  # its own name does not depend on the folder
        saved = replace(saved, model=model.info.name if is_local else model_name)
    state = PrivateState(model=saved.model, context_size=context_size)
    prompts = [entry for entry in conversation.history if isinstance(entry, Prompt)]
    is_blind = not model.info.sees_images
    if unseen := sum(p.unreadable_images + len(p.images) * is_blind for p in prompts):
        printer.notice(f"the model cannot see the {unseen} image(s) in {flags.resume}")
    if images and not model.info.sees_images:
        problem = f"{flags.image[0]}: the model cannot see images; leave out --image"
        raise OamError("invalid_input", problem)

    agent = Agent(model=model, history=conversation)
    if prompt is None:
        stream = agent.stream_resume(outputs, schema=schema, **options)
    else:
        stream = agent.stream(prompt, images=images, schema=schema, **options)
    with asyncio.Runner() as runner:
        outcome = runner.run(_follow(stream, printer))
        while isinstance(outcome, Paused) and flags.ask_tools:
            if (typed := ask_for_outputs(outcome.calls)) is None:
                break
            outcome = runner.run(_follow(agent.stream_resume(typed), printer))

        path = None if flags.save_transcript is None else Path(flags.save_transcript).absolute()
        if isinstance(outcome, Paused):
            path = path or transcripts.temporary_path(flags.resume)
        if path:
            transcripts.save(agent.conversation, path, model.info, state)
        printer.finish(outcome, well_formed(str(path)) if path else None)
        runner.run(model.persist(conversation=path is not None))
    return CALLS_PENDING if isinstance(outcome, Paused) else 0


def _conversation(flags: Flags, printer: Printer) -> tuple[Conversation, PrivateState]:
    conversation, saved = Conversation(), PrivateState()
    if flags.resume is not None:
        conversation, saved = transcripts.load(flags.resume)
    disarmed = transcripts.disarmed(conversation)
    conversation = conversation.reconfigured(
        flags.instructions, flags.read_tools(conversation.tools)
    )

    if names := [tool.name for tool in disarmed if tool in conversation.tools]:
        printer.notice(
            f"{flags.resume} was not saved here, or has been changed, so its command tools are"
            f" external until --tools names them: {', '.join(names)}"
        )
    may_pause = not all(tool.run for tool in conversation.tools)
    if isinstance(printer, TextPrinter) and may_pause and not is_terminal(sys.stdout):
        printer.streams = False  # a script that gets exit 10 must find the calls alone on stdout
    return conversation, saved


async def _follow(stream: Stream[Event], printer: Printer) -> Completed[Any] | Paused:
    async with stream:
        async for event in stream:
            if isinstance(event, Completed | Paused):
                return event
            printer.progress(event)
    raise AssertionError("a turn ends with its outcome")
