"""`oam stdio`, `oam websocket`, `oam build-library` and `oam demo`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from oam.cli import flags
from oam.cli.console.terminal import OutputClosed, write

if TYPE_CHECKING:
    from oam.bridge.models import Settings

_bridge_flags = flags.together(
    click.option("--max-sessions", type=flags.POSITIVE, default=64, show_default=True, metavar="N"),
    click.option(
        "--tool-timeout",
        type=flags.Number(0, 86_400),
        default=120,
        show_default=True,
        metavar="SECONDS",
        help="How long the answer to a tool/call may take; 0 for no limit.",
    ),
    click.option(
        "--no-scripted-models", is_flag=True, help="Refuse requests for a scripted model."
    ),
    flags.log_level("warning"),
    flags.model,
    flags.context_size,
    flags.permissive,
)


def _settings(tool_timeout: float, no_scripted_models: bool, **given: Any) -> Settings:
    from oam.bridge.models import Settings

    return Settings(
        tool_timeout_seconds=tool_timeout, allows_scripts=not no_scripted_models, **given
    )


@click.command()
@_bridge_flags
def stdio(log_level: str, **given: Any) -> None:
    """Speak JSON-RPC 2.0 on stdin and stdout, one message a line: sessions, NPCs and worlds."""
    import asyncio

    from oam.bridge.stdio import serve
    from oam.core.logs import log_to_stderr

    log_to_stderr(log_level)
    if not asyncio.Runner().run(serve(_settings(**given))):
        raise OutputClosed
    os._exit(0)  # without waiting for a download, a forward pass or a read of stdin


@click.command()
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=1977,
    show_default=True,
    metavar="N",
    help="On 127.0.0.1; 0 picks a free one.",
)
@click.option(
    "--api-key", metavar="KEY", envvar="OAM_API_KEY", help="Require this key. Also OAM_API_KEY."
)
@click.option(
    "--once",
    is_flag=True,
    help="Take one connection and exit when it ends, or if none comes in a minute.",
)
@_bridge_flags
def websocket(port: int, api_key: str | None, once: bool, log_level: str, **given: Any) -> None:
    """Speak the messages of `oam stdio` over WebSocket. Prints its address when it is ready."""
    import asyncio

    from oam.bridge.websocket import Listener
    from oam.core.logs import log_to_stderr
    from oam.server.listeners import listening
    from oam.server.settings import Settings

    log_to_stderr(log_level)
    access = Settings(port=port, token=flags.checked_key(api_key))
    with listening(access) as (socket,):
        listener = Listener(_settings(**given), access, once=once)
        asyncio.Runner().run(listener.serve(socket, write))
    os._exit(0)  # without waiting for a download or a forward pass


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
