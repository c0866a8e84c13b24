"""`oam respond`: its flags."""

from typing import Any

import click

from oam.cli import flags
from oam.cli.exit_codes import HELP

_COUNT = click.IntRange(min=0)


@click.command(epilog=HELP)
@click.argument("prompt", nargs=-1)
@click.option("-i", "--instructions", metavar="TEXT", help="Instructions for the model.")
@click.option("--tools", metavar="FILE", help="A tools file; - is standard input.")
@click.option("--tool-json", metavar="JSON", multiple=True, help="One more tool. Repeatable.")
@click.option(
    "--tool-choice",
    metavar="CHOICE",
    help="auto (the default), none, required, explicit or a tool's name. Binds the first step.",
)
@click.option("--max-tool-rounds", type=_COUNT, metavar="N", help="Rounds of calls; 4 by default.")
@click.option("--max-tool-calls", type=_COUNT, metavar="N", help="Calls in all; 12 by default.")
@click.option("--schema", metavar="FILE", help="A JSON Schema that the answer must satisfy.")
@click.option("--image", metavar="FILE", multiple=True, help="An image, for a model that can see.")
@flags.as_json
@click.option("--events", is_flag=True, help="Print JSON lines as the turn runs.")
@click.option("--stream/--no-stream", default=True, help="Print text as it comes, or at the end.")
@click.option("--temperature", type=click.FloatRange(0, 2), metavar="T", help="From 0 to 2.")
@click.option("--max-tokens", type=click.IntRange(min=1), metavar="N", help="For each model step.")
@click.option("-g", "--greedy", is_flag=True, help="Always take the likeliest token.")
@click.option("--save-transcript", metavar="FILE", help="Save the conversation after the turn.")
@click.option("--resume", metavar="FILE", help="Continue a saved conversation.")
@click.option(
    "--tool-output",
    metavar="ID=VALUE",
    multiple=True,
    help="A pending call's output: text, JSON, @FILE or @- for standard input. Repeatable.",
)
@click.option(
    "--tool-error",
    metavar="ID=MESSAGE",
    multiple=True,
    help="A pending call's failure. Repeatable.",
)
@click.option("--ask-tools", is_flag=True, help="On a terminal, type external tools' outputs.")
@click.option("--no-stdin", is_flag=True, help="Never add standard input to the prompt.")
@click.option("-v", "--verbose", is_flag=True, help="Show steps, warnings and usage on stderr.")
@flags.model
@flags.context_size
@flags.permissive
def respond(**given: Any) -> int:
    """Run one turn: prompt, tool calls, answer.

    The prompt is the arguments, followed by piped standard input. When the model calls an
    external tool, oam prints the calls and exits 10; continue with --resume and --tool-output.
    """
    from oam.cli.respond_input import Flags
    from oam.cli.respond_turn import run

    return run(Flags(**given))
