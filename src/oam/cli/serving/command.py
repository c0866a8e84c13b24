"""`oam serve`: its flags."""

from typing import Any

import click

from oam.cli import flags


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
@click.option(
    "--port",
    type=click.IntRange(0, 65535),
    metavar="N",
    help="1976 by default; 0 picks a free one.",
)
@click.option("--socket", metavar="PATH", help="A Unix socket; without --port, the only listener.")
@flags.file_option("--tools", help="Command tools that the server runs itself.")
@flags.mcp
@flags.tool_rules
@flags.guards
@click.option(
    "-i", "--instructions", metavar="TEXT", default="", help="Put before each request's own."
)
@click.option(
    "--api-key",
    "--token",
    metavar="KEY",
    envvar=["OAM_API_KEY", "APFEL_TOKEN"],
    help="Require this key. Also OAM_API_KEY, which other users cannot see in a process list.",
)
@click.option(
    "--allow-origin",
    metavar="ORIGIN",
    multiple=True,
    help="Let pages of this origin call; * for all. Repeatable.",
)
@click.option(
    "--allow-host",
    metavar="NAME",
    multiple=True,
    help="Answer to this host name too, as behind a proxy. Repeatable.",
)
@flags.access
@click.option(
    "--model-alias",
    metavar="NAME=MODEL",
    multiple=True,
    help="Another id, for system or any other model. Repeatable.",
)
@click.option(
    "--max-concurrent",
    type=flags.POSITIVE,
    metavar="N",
    help="Completions at once: 4 by default, 256 with a URL as the model. 64 more wait.",
)
@click.option(
    "--timeout",
    type=flags.Number(0, 10**9, min_open=True),
    metavar="SECONDS",
    help="For a whole completion, waiting included. By default, 120 without progress.",
)
@flags.log_level("info")
@click.option("--debug", is_flag=True, help="Keep requests and replies in memory, for /v1/logs.")
@flags.model
@flags.context_size
@flags.permissive
def serve(**given: Any) -> None:
    """Serve OpenAI's, Anthropic's and Ollama's APIs. Prints its address on stdout when ready."""
    from oam.cli.serving.start import Flags, start

    start(Flags(**given))
