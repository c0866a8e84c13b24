"""Runs a command, and turns every failure into a message and an exit code."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from io import TextIOWrapper
from typing import Any, NoReturn

import click

from oam.cli.console.terminal import OutputClosed
from oam.cli.repeats import refuse_repeats
from oam.cli.signals import interrupting_signal, unwind_on_stop
from oam.core.errors import OamError


class Interruptible(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:
            refuse_repeats(self, args)
        return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:  # click would put a blank line before the error
            raise click.Abort from None


def run(command: click.Command, report: Callable[[OamError], int]) -> NoReturn:
    """`report` prints an error, and returns its exit code."""

    def failed(error: OamError) -> int:
        with suppress(OSError):
            return report(error)
        return 1

    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="replace")
    unwind_on_stop()
    try:
        status = command.main(prog_name=command.name, standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        status = error.exit_code
    except click.UsageError as error:
        hint = f" See '{error.ctx.command_path} --help'." if error.ctx else ""
        status = failed(OamError("usage", error.format_message() + hint))
    except OamError as error:
        status = failed(error)
    except KeyboardInterrupt, click.Abort:
        failed(OamError("cancelled", "interrupted"))
        _leave(128 + interrupting_signal())
    except OutputClosed:
        _leave(128 + signal.SIGPIPE)
    except OSError as error:
        place = f"{error.filename}: " if error.filename else ""
        _leave(failed(OamError("io_error", f"{place}{error.strerror or error}")))
    except MemoryError:
        _leave(failed(OamError("io_error", "there is not enough memory")))
    sys.exit(status or 0)


def _leave(status: int) -> NoReturn:
    """Without waiting for a forward pass to end, or flushing a stream that has failed."""
    os._exit(status)
