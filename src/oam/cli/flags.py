"""Flags that several commands share."""

from collections.abc import Callable
from typing import Any

import click

model = click.option(
    "--model",
    metavar="NAME",
    help="system (the default), apple, org/repo[:quant], a .gguf file, a model folder or a"
    " server's URL. Also OAM_MODEL.",
)
context_size = click.option(
    "--context-size",
    type=click.IntRange(min=1),
    metavar="TOKENS",
    help="The context window: 8192 by default, and at most what the model was trained for.",
)
permissive = click.option(
    "--permissive", is_flag=True, help="Loosen the guardrails of Apple's model; others have none."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")


def log_level(default: str) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    levels = click.Choice(["debug", "info", "warning", "error"])
    return click.option("--log-level", type=levels, default=default, show_default=True)
