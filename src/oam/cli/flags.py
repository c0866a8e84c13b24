"""Flags that several commands share."""

import click

model = click.option(
    "--model",
    metavar="NAME",
    help="system (the default), org/repo[:quant], a .gguf file or a model folder. Also OAM_MODEL.",
)
context_size = click.option(
    "--context-size",
    type=click.IntRange(min=1),
    metavar="TOKENS",
    help="The context window: 8192 by default, and at most what the model was trained for.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
