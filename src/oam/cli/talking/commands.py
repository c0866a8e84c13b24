"""`oam respond` and `oam chat`: their flags."""

import atexit
import gc
from typing import Any

import click

from oam.cli import flags
from oam.cli.exit_codes import HELP

_strict = click.option(
    "--strict", is_flag=True, help="Fail if the input does not fit, and pick no passages."
)


@click.command(epilog=HELP)
@click.argument("prompt", nargs=-1)
@flags.schema("A JSON Schema that the answer must satisfy.")
@flags.file_option("--messages", help="In place of a prompt, OpenAI messages; - is standard input.")
@flags.as_json
@click.option("--events", is_flag=True, help="Print JSON lines as the turn runs.")
@click.option("--stream/--no-stream", default=True, help="Print text as it comes, or at the end.")
@click.option(
    "--code", is_flag=True, help="Print only the answer's first code block, if it has one."
)
@click.option("--count-tokens", is_flag=True, help="Count the input's tokens, and do not answer.")
@click.option(
    "--whole", is_flag=True, help="Read files that do not fit in parts, as a summary needs."
)
@_strict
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
@flags.session
def respond(**given: Any) -> int:
    """Run one turn: prompt, tool calls, answer.

    The prompt is the arguments, followed by piped standard input. When the model calls an
    external tool, oam prints the calls and exits 10; continue with --resume and --tool-output.
    """
    # Nearly all of this process's objects are its modules'. Searching them for garbage, while
    # they load and again at exit, is a tenth of a short call on a warm model.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    from oam.cli.talking.respond_input import Flags
    from oam.cli.talking.respond_turn import printer_for, run

    checked = Flags(**given, takes_config=True)
    return run(checked, printer_for(checked))


@click.command()
@click.option("--context-status", is_flag=True, help="Show how full the window is after each turn.")
@_strict
@flags.session
def chat(**given: Any) -> int:
    """Talk with the model, on a terminal or through a pipe.

    Ctrl-C stops an answer, and Ctrl-D leaves. /help lists the commands.
    """
    from oam.cli.console.printers import TextPrinter
    from oam.cli.talking.chat import Chat, ChatFlags

    checked = ChatFlags(**given, takes_config=True)
    return Chat(checked, lambda: TextPrinter(verbose=checked.verbose, shows_calls=True)).run()
