"""`oam schema convert` and `oam tools validate`."""

import shlex

import click

from oam.cli import flags
from oam.cli.console.terminal import note, write


@click.group()
def schema() -> None:
    """Check a JSON Schema."""


@schema.command()
@click.argument("file", default="-")
@click.option("--name", default="Response", show_default=True, help="The title, if it has none.")
@flags.as_json
def convert(file: str, name: str, as_json: bool) -> None:
    """Check the JSON Schema in FILE (- for stdin) and print it as a GenerationSchema."""
    from oam.core.json import dumps, indented, well_formed
    from oam.schema.dialect import generation_schema
    from oam.schema.schema import load_schema

    checked = load_schema(file)
    converted = generation_schema(checked.shape, well_formed(name))
    if as_json:
        write(dumps({"warnings": checked.warnings, "generationSchema": converted}))
        return
    for warning in checked.warnings:
        note(f"Warning: {warning}")
    write(indented(converted))


@click.group()
def tools() -> None:
    """Check a tools file."""


@tools.command()
@click.argument("file", default="-")
@flags.as_json
def validate(file: str, as_json: bool) -> None:
    """Check the tools in FILE (- for stdin), and show how each one runs."""
    from oam.core.json import dumps
    from oam.families.signatures import outline
    from oam.tools.command import Command
    from oam.tools.definitions import load_tools
    from oam.tools.tool import set_warnings
    from oam.wire.results import tool_json

    loaded = load_tools(file)
    if as_json:
        write(dumps({"tools": [*map(tool_json, loaded)], "warnings": set_warnings(loaded)}))
        return
    for tool in loaded:
        if isinstance(tool.run, Command):
            asks = ", asks first" if tool.run.confirm else ""
            write(f"{tool.name}: command, timeout {tool.run.timeout_seconds:g} s{asks}")
            write(
                f"  runs: {shlex.join(tool.run.argv)}"
                + (f" in {tool.run.cwd}" if tool.run.cwd else "")
            )
        else:
            write(f"{tool.name}: external")
        write("  arguments: " + outline(tool.parameters.shape).replace("\n", "\n    "))
    for warning in set_warnings(loaded):
        write(f"Warning: {warning}")
    write(f"{len(loaded)} valid tool{'' if len(loaded) == 1 else 's'}")
