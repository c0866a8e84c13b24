"""The `oam` command."""

import sys
from itertools import takewhile
from typing import NoReturn

import click

from oam import __version__
from oam.cli.about.commands import agent_readme, completions
from oam.cli.batch.command import batch
from oam.cli.checks import schema, tools
from oam.cli.console.terminal import note
from oam.cli.embed import embed
from oam.cli.exit_codes import EXIT_CODES, HELP
from oam.cli.games.commands import build_library, demo, stdio, websocket
from oam.cli.models.available import available
from oam.cli.models.cache import cache
from oam.cli.models.evaluate import evaluate
from oam.cli.models.shelf import models
from oam.cli.running import Interruptible, run
from oam.cli.serving.command import serve
from oam.cli.talking.commands import chat, respond
from oam.core.errors import OamError


class _Group(Interruptible, click.Group):
    pass


@click.group(
    cls=_Group,
    commands=[
        *(respond, chat, batch, embed, serve, stdio, websocket, demo, evaluate, available),
        *(schema, tools, models, cache, build_library, agent_readme, completions),
    ],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=HELP,
)
@click.version_option(__version__, prog_name="oam", message="%(prog)s %(version)s")
@click.pass_context
def oam(context: click.Context) -> None:
    """Real tool calls and schema-valid output from a small model on your own machine."""
    if context.invoked_subcommand == serve.name:
        from oam.cli.config_flags import flag_defaults
        from oam.core.config import config

        context.default_map = {"serve": flag_defaults(serve, config().serve)}


def main() -> NoReturn:
    run(oam, _report)


def _report(error: OamError) -> int:
    if {"--json", "--events"} & {*takewhile(lambda word: word != "--", sys.argv[1:])}:
        from oam.core.json import dumps
        from oam.wire.results import error_json

        note(dumps(error_json(error)))
    else:
        note(f"Error: {error.message}")
    return EXIT_CODES[error.code]
