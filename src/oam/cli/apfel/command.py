"""`apfel`: its flags, its variables and its exit codes."""

import os
import re
import sys
from typing import Any, NoReturn

import click

from oam import __version__
from oam.cli import flags
from oam.cli.about.commands import SHELLS, completion_script
from oam.cli.apfel import VERSION
from oam.cli.console.terminal import note, write
from oam.cli.exit_codes import EXIT_CODES
from oam.cli.flags import COUNT, POSITIVE, Number
from oam.cli.running import Interruptible, run
from oam.cli.talking.code_blocks import NoCode
from oam.core.errors import OamError

_FROM_VARIABLES = (
    *("host", "port", "token", "temperature", "max_tokens", "mcp_token", "mcp_timeout"),
    *("context_strategy", "context_max_turns", "context_output_reserve", "system_prompt"),
)
_EXITS = {3: 5, 4: 3, 5: 4}
"""Where they differ from oam's."""
_NO_CODE = 7
_LEFT_OUT = {
    "update": "update oam the way that you installed it",
    "release": "see apfel --version",
    "benchmark": "oam eval times the model",
    "demos": "try oam demo tavern",
}
_DEFAULT_RETRIES = 3


class _Command(Interruptible):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """`--retry` takes the number after it, unless that is the last word, and so the prompt."""
        takes_value = {n for p in self.params for n in p.opts if not getattr(p, "is_flag", True)}
        args, index = [*args], 0
        while index < len(args) and args[index].startswith("-") and args[index] not in ("-", "--"):
            rest = args[index + 1 :]
            if args[index] == "--retry" and not (len(rest) > 1 and rest[0].isdecimal()):
                args[index] += f"={_DEFAULT_RETRIES}"
            index += 1 + (args[index] in takes_value)
        names = {name for param in self.params for name in param.opts}
        ctx.meta["is_literal"] = args[index : index + 1] == ["--"]
        ctx.meta["late"] = [word for word in args[index:] if word.partition("=")[0] in names]
        return super().parse_args(ctx, args)


def _switch(*names: str, help: str) -> flags.Decorator:
    return click.option(*names, is_flag=True, help=help)


@click.command(
    cls=_Command,
    context_settings={
        "allow_interspersed_args": False,
        "help_option_names": ["-h", "--help"],
        "max_content_width": 100,
    },
    epilog="Exit codes: 0 success, 1 failure, 2 bad flags or input, 3 refused, 4 context window"
    " exceeded, 5 model unavailable, 6 busy, 7 no code, 130 interrupted.",
)
@click.argument("prompt", nargs=-1)
@_switch("--stream", help="Print the answer as it comes.")
@_switch("--chat", help="Talk on a terminal.")
@_switch("--serve", help="Run the HTTP server.")
@_switch("--count-tokens", help="Count the input's tokens, and do not answer.")
@_switch("--strict", help="With --count-tokens, exit 4 if the input does not fit.")
@_switch("--model-info", help="Describe the model.")
@flags.together(*(click.option(f"--{name}", is_flag=True, hidden=True) for name in _LEFT_OUT))
@click.option("-s", "--system", "system_prompt", metavar="TEXT", help="Instructions.")
@flags.file_option("--system-file", help="Instructions, from a file.")
@flags.file_option(
    "-f", "--file", multiple=True, help="Attach text, a PDF or an image. Repeatable."
)
@flags.file_option("--messages", help="In place of a prompt, OpenAI messages; - is standard input.")
@flags.schema("A JSON Schema that the answer must satisfy.")
@_switch("--code", help="Print only the answer's first code block, if it has one.")
@click.option("-o", "--output", type=click.Choice(["plain", "json"]), default="plain")
@_switch("-q", "--quiet", help="No notices.")
@_switch("--no-color", help="Accepted; there is no colour.")
@_switch("--debug", help="Trace on stderr; with --serve, keep the request log.")
@click.option("--temperature", type=Number(min=0), metavar="T", help="Over 2 counts as 2.")
@click.option("--top-p", type=Number(0, 1, min_open=True), metavar="P")
@click.option("--seed", type=COUNT, metavar="N")
@click.option("--max-tokens", type=POSITIVE, metavar="N")
@flags.permissive
@click.option("--retry", type=COUNT, metavar="[N]", help="Retry a busy model, 3 times by default.")
@click.option("--context-strategy", type=flags.STRATEGIES)
@click.option(
    "--context-max-turns", type=POSITIVE, metavar="N", help="Messages, for sliding-window."
)
@click.option("--context-output-reserve", type=COUNT, metavar="TOKENS", help="512 by default.")
@_switch("--context-status", help="Show how full the window is after each chat turn.")
@click.option("--host", help="127.0.0.1 by default.")
@click.option("--port", type=click.IntRange(0, 65535), metavar="N", help="11434 by default.")
@click.option("--max-concurrent", type=POSITIVE, metavar="N", default=5, show_default=True)
@click.option("--token", metavar="KEY", help="Require this bearer token.")
@flags.access
@click.option("--mcp", metavar="PATH|URL", multiple=True, help="An MCP server. Repeatable.")
@click.option("--mcp-token", metavar="TOKEN", help="A bearer token for the --mcp URLs.")
@click.option(
    "--mcp-timeout", type=Number(0, min_open=True), metavar="SECONDS", help="5 by default."
)
@flags.tool_rules
@flags.model
@flags.context_size
@click.version_option(
    None, "-v", "--version", package_name="oam", message=f"apfel v{VERSION} (oam {__version__})"
)
@click.pass_context
def apfel(context: click.Context, /, **given: Any) -> int:
    """Ask the model. This is oam, with the interface of apfel.

    `apfel completions bash|zsh|fish` prints a completion script.
    """
    words = () if context.meta["is_literal"] else given["prompt"]
    given["demos"] |= words[:1] == ("demos",) and len(words) <= 2
    for name, advice in _LEFT_OUT.items():
        if given[name]:
            raise OamError("usage", f"this apfel is part of oam, and has no {name}; {advice}")
    if words[:1] == ("completions",) and len(words) <= 2:
        shell = click.Choice(SHELLS).convert("".join(words[1:]), None, context)
        write(completion_script(apfel, shell))
        return 0
    if not (sys.argv[1:] or sys.stdin is None) and sys.stdin.isatty():
        raise click.exceptions.NoArgsIsHelpError(context)

    from oam.cli.apfel.modes import check_flags, run_mode

    check_flags(given)
    warnings = _add_variables(given)
    if words and (late := context.meta["late"]):
        warnings.append(
            f"{late[0]} comes after the prompt's first word, so it is part of the prompt"
        )
    for warning in () if given["quiet"] else warnings:
        note(f"warning: {warning}")
    given["stream"] |= not sys.argv[1:]
    return run_mode(given)


def _add_variables(given: dict[str, Any]) -> list[str]:
    """Flags win. Returns warnings about the values that are skipped."""
    warnings = []
    for param in apfel.params:
        text = os.environ.get(variable := f"APFEL_{param.name}".upper())
        if param.name in _FROM_VARIABLES and text and given[param.name] is None:
            try:
                given[param.name] = param.type.convert(text, param, None)
            except click.BadParameter as error:
                warnings.append(f"{variable} is ignored: {error.message}")
    listed = os.environ.get("APFEL_MCP", "").split(",")
    servers = (s for item in listed for s in ([item] if "://" in item else re.split(":", item)))
    given["mcp"] = (*filter(None, map(str.strip, servers)), *given["mcp"])
    given["debug"] |= bool(os.environ.get("APFEL_DEBUG"))
    return warnings


def main() -> NoReturn:
    run(apfel, _report)


def _report(error: OamError) -> int:
    note(f"error: {error.message}")
    status = EXIT_CODES[error.code]
    return _NO_CODE if isinstance(error, NoCode) else _EXITS.get(status, status)
