"""`oam stdio`, `oam build-library` and `oam demo`."""

import os
from pathlib import Path
from typing import Any

import click

from oam.cli import flags
from oam.cli.console.terminal import OutputClosed, write


@click.command()
@click.option("--max-sessions", type=flags.POSITIVE, default=64, show_default=True, metavar="N")
@click.option(
    "--tool-timeout",
    type=flags.Number(0, 86_400),
    default=120,
    show_default=True,
    metavar="SECONDS",
    help="How long the answer to a tool/call may take; 0 for no limit.",
)
@click.option("--no-scripted-models", is_flag=True, help="Refuse requests for a scripted model.")
@flags.log_level("warning")
@flags.model
@flags.context_size
@flags.permissive
def stdio(tool_timeout: float, no_scripted_models: bool, log_level: str, **given: Any) -> None:
    """Speak JSON-RPC 2.0 on stdin and stdout, one message a line: sessions, NPCs and worlds."""
    import asyncio

    from oam.bridge.models import Settings
    from oam.bridge.stdio import serve
    from oam.core.logs import log_to_stderr

    log_to_stderr(log_level)
    limits: dict[str, Any] = {
        "tool_timeout_seconds": tool_timeout,
        "allows_scripts": not no_scripted_models,
    }
    if not asyncio.Runner().run(serve(Settings(**limits | given))):
        raise OutputClosed
    os._exit(0)  # without waiting for a download, a forward pass or a read of stdin


@click.command("build-library")
@click.argument("folder", type=click.Path(file_okay=False, path_type=Path), default=".")
def build_library(folder: Path) -> None:
    """Build the bridge's C library and its header into FOLDER. Needs a C compiler."""
    from oam.ffi.build import build

    for path in build(folder):
        write(str(path))


@click.group()
def demo() -> None:
    """Short tours of what oam can do."""


@demo.command()
@click.option("--auto", is_flag=True, help="Play canned lines; the default without a terminal.")
@click.option("--line", "lines", metavar="TEXT", multiple=True, help="Say this. Repeatable.")
@flags.model
@flags.context_size
@flags.permissive
def tavern(auto: bool, lines: tuple[str, ...], model: str | None, **given: Any) -> None:
    """Talk to Mira, an innkeeper who checks her menu and takes your gold."""
    from oam.cli.games.tavern import play
    from oam.models.choice import open_model

    play(open_model(model, **given), lines, is_canned=auto)
