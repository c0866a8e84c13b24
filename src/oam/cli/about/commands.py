"""`oam agent-readme` and `oam completions`."""

import click

from oam.cli import flags
from oam.cli.console.terminal import write

SHELLS = ("bash", "zsh", "fish")


@click.command("agent-readme")
@flags.as_json
@click.pass_context
def agent_readme(context: click.Context, as_json: bool) -> None:
    """Print a compact manual for programs and AI agents that call oam."""
    from oam.cli.about.manual import manual, manual_text
    from oam.core.json import dumps

    document = manual(context.find_root().command)
    write(dumps(document) if as_json else manual_text(document))


@click.command()
@click.argument("shell", type=click.Choice(SHELLS))
@click.pass_context
def completions(context: click.Context, shell: str) -> None:
    """Print the completion script for a shell. In .bashrc: eval "$(oam completions bash)"."""
    write(completion_script(context.find_root().command, shell))


def completion_script(command: click.Command, shell: str) -> str:
    from click.shell_completion import get_completion_class

    completion, name = get_completion_class(shell), str(command.name)
    assert completion
    return completion(command, {}, name, f"_{name.upper()}_COMPLETE").source()
