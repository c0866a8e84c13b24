"""Flags that several commands share."""

import functools
from collections.abc import Callable
from typing import Any, get_args

import click

from oam.core.errors import OamError
from oam.core.guard_names import GUARD_NAMES
from oam.core.strategy import Strategy
from oam.core.thinking import DEFAULT_BUDGET

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]
COUNT, POSITIVE = click.IntRange(min=0), click.IntRange(min=1)
STRATEGIES = click.Choice(get_args(Strategy))
FILE = click.Path(readable=False)
"""For shell completion alone: whoever opens a file reports its faults."""


class Number(click.FloatRange):
    """click's own range lets NaN through."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if (number := super().convert(value, param, ctx)) != number:
            self.fail(f"{value!r} is not a number.", param, ctx)
        return number


class GuardList(click.ParamType[tuple[str, ...]]):
    name = "guards"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if value == "none":
            return ()
        names = tuple(name.strip() for name in value.split(","))
        for name in names:
            if name not in GUARD_NAMES:
                self.fail(
                    f"{name!r} is no guard; use {', '.join(GUARD_NAMES)} or none.", param, ctx
                )
        return names


def checked_key(key: str | None) -> str | None:
    if key is not None and not key.strip():
        raise OamError("usage", "--api-key is empty; is the variable that should hold it unset?")
    return key and key.strip()


def together(*options: Decorator) -> Decorator:
    return lambda command: functools.reduce(lambda c, add: add(c), reversed(options), command)


def file_option(*names: str, help: str, multiple: bool = False) -> Decorator:
    return click.option(*names, type=FILE, metavar="FILE", multiple=multiple, help=help)


def schema(help: str) -> Decorator:
    return click.option("--schema", type=FILE, metavar="FILE|JSON", help=help)


def log_level(default: str) -> Decorator:
    levels = click.Choice(["debug", "info", "warning", "error"])
    return click.option(
        "--log-level", type=levels, default=default, show_default=True, help="For stderr."
    )


model = click.option(
    "-m",
    "--model",
    metavar="NAME",
    help="system (the default), apple, a name from `oam models`, org/repo[:quant], a .gguf file,"
    " a model folder or a server's URL. Also OAM_MODEL.",
)
context_size = click.option(
    "--context-size",
    type=POSITIVE,
    metavar="TOKENS",
    help="The context window: by default 8192 to 32768, as memory allows, and at most what the"
    " model was trained for.",
)
permissive = click.option(
    "--permissive", is_flag=True, help="Loosen the guardrails of Apple's model; others have none."
)
guards = click.option(
    "--guards",
    type=GuardList(),
    metavar="A,B",
    help=f"The guards on calls, in place of the model's own: {', '.join(GUARD_NAMES)} or none.",
)
thinking = together(
    click.option("--think", is_flag=True, help="Have the model think before each step."),
    click.option(
        "--think-budget",
        type=POSITIVE,
        metavar="TOKENS",
        help=f"For each step's thought; {DEFAULT_BUDGET} by default. Implies --think.",
    ),
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")

mcp = together(
    click.option(
        "--mcp",
        "--mcp-config",
        metavar="SERVER",
        multiple=True,
        help="MCP tools: a command, a script, a URL, an MCP config, a name in oam's config file, or"
        " none. Repeatable.",
    ),
    click.option(
        "--mcp-token",
        metavar="TOKEN",
        envvar="OAM_MCP_TOKEN",
        help="A bearer token for the --mcp URLs. Also OAM_MCP_TOKEN.",
    ),
    click.option(
        "--mcp-timeout",
        type=Number(0, 86_400, min_open=True),
        metavar="SECONDS",
        help="For each exchange with an MCP server; 30 by default.",
    ),
)

tool_rules = together(
    click.option(
        "--allow-tool",
        metavar="PATTERN",
        multiple=True,
        help="Run these tools without asking, even destructive ones; * is a wildcard. Repeatable.",
    ),
    click.option(
        "--hide-tool",
        metavar="PATTERN",
        multiple=True,
        help="Withhold these tools from the model. Repeatable.",
    ),
)

access = together(
    click.option("--token-auto", is_flag=True, help="Make up a key, and print it."),
    click.option("--public-health", is_flag=True, help="Never require the key for /health."),
    click.option(
        "--allowed-origins",
        metavar="A,B",
        default="",
        help="More origins; their preflights need --cors.",
    ),
    click.option("--cors", is_flag=True, help="Answer the preflights of all allowed origins."),
    click.option("--no-origin-check", is_flag=True, help="Drop the Origin and Host checks."),
    click.option("--footgun", is_flag=True, help="Both --no-origin-check and --cors."),
)

session = together(
    click.option("-i", "--instructions", metavar="TEXT", help="Instructions for the model."),
    file_option("--tools", help="A tools file; - is standard input."),
    click.option("--tool-json", metavar="JSON", multiple=True, help="One more tool. Repeatable."),
    mcp,
    tool_rules,
    click.option(
        "--tool-choice",
        metavar="CHOICE",
        help="auto (the default), none, required, explicit or a tool's name. Binds the first step.",
    ),
    click.option(
        "--max-tool-rounds", type=COUNT, metavar="N", help="Rounds of calls; 4 by default."
    ),
    click.option("--max-tool-calls", type=COUNT, metavar="N", help="Calls in all; 12 by default."),
    guards,
    file_option(
        "-f",
        "--file",
        multiple=True,
        help="Attach a file, a folder or a quoted pattern. Repeatable.",
    ),
    file_option("--image", multiple=True, help="An image; by OCR if the model cannot see."),
    click.option("--temperature", type=Number(0, 2), metavar="T", help="0 is greedy."),
    click.option("--top-p", type=Number(0, 1), metavar="P", help="Nucleus sampling."),
    click.option("--seed", type=COUNT, metavar="N", help="For repeatable sampling."),
    click.option("-g", "--greedy", is_flag=True, help="Always take the likeliest token."),
    click.option("--max-tokens", type=POSITIVE, metavar="N", help="For each model step."),
    thinking,
    click.option(
        "--context-strategy", type=STRATEGIES, help="The history to keep if not all fits."
    ),
    click.option(
        "--context-max-turns", type=POSITIVE, metavar="N", help="Messages, for sliding-window."
    ),
    click.option(
        "--context-output-reserve", type=COUNT, metavar="TOKENS", help="Kept free for the answer."
    ),
    file_option("--save-transcript", help="Save the conversation after each turn."),
    file_option("--resume", help="Continue a saved conversation."),
    click.option("-v", "--verbose", is_flag=True, help="Show steps, guards and usage on stderr."),
    model,
    context_size,
    permissive,
)
