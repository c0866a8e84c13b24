"""The `oam` command: its subcommands, and how every failure becomes an exit code."""

import os
import signal
import sys
from contextlib import suppress
from io import TextIOWrapper
from itertools import takewhile
from types import FrameType
from typing import NoReturn

import click

from oam import __version__
from oam.cli.available import available
from oam.cli.cache import cache
from oam.cli.checks import schema, tools
from oam.cli.evaluate import evaluate
from oam.cli.exit_codes import EXIT_CODES, HELP
from oam.cli.games import build_library, demo, stdio
from oam.cli.models import models
from oam.cli.respond import respond
from oam.cli.serve import serve
from oam.cli.terminal import OutputClosed, note
from oam.core.errors import OamError


class _Group(click.Group):
    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # click would put a blank line before the error
            raise click.Abort from None


@click.group(
    cls=_Group,
    commands=[
        *(respond, serve, stdio, demo, evaluate),
        *(available, schema, tools, models, cache, build_library),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=HELP,
)
@click.version_option(__version__, prog_name="oam", message="%(prog)s %(version)s")
def oam() -> None:
    """Real tool calls and schema-valid output from a small model on your own machine."""


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    stop = _Stop()
    try:
        status = oam.main(prog_name="oam", standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = error.exit_code
    except click.UsageError as error:
        hint = f" See '{error.ctx.command_path} --help'." if error.ctx else ""
        status = _report(OamError("usage", error.format_message() + hint))
    except OamError as error:
        status = _report(error)
    except (KeyboardInterrupt, click.Abort):
        _report(OamError("cancelled", "interrupted"))
        _leave(128 + stop.signal_number)
    except OutputClosed:
        _leave(128 + signal.SIGPIPE)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _leave(_report(OamError("io_error", f"{place}{error.strerror or error}")))
    sys.exit(status or 0)


class _Stop:
    """Makes SIGTERM and SIGHUP unwind as Ctrl-C does, so that no tool's process is left."""

    def __init__(self) -> None:
        self.signal_number: int = signal.SIGINT
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
                signal.signal(number, self._handle)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        self.signal_number = number
        interrupt = signal.getsignal(signal.SIGINT)
        (interrupt if callable(interrupt) else signal.default_int_handler)(signal.SIGINT, frame)


def _report(error: OamError) -> int:
    with suppress(OSError):
        if {"--json", "--events"} & {*takewhile(lambda word: word != "--", sys.argv[1:])}:
            from oam.core.json import dumps
            from oam.wire.results import error_json

            note(dumps(error_json(error)))
        else:
            note(f"Error: {error.message}")
    return EXIT_CODES[error.code]


def _leave(status: int) -> NoReturn:
    """Without waiting for a forward pass to end, or flushing a stream that has failed."""
    os._exit(status)
