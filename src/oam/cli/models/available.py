"""`oam available`."""

import click

from oam.cli import flags
from oam.cli.console.terminal import write
from oam.cli.exit_codes import EXIT_CODES


@click.command()
@flags.model
@flags.context_size
@click.option("--compact", is_flag=True, help="Print one line.")
def available(model: str | None, context_size: int | None, compact: bool) -> int:
    """Say, as JSON, whether the model is ready. Downloads nothing."""
    from oam.core.json import dumps, indented, well_formed
    from oam.models.choice import availability, shown_name
    from oam.models.model import DEFAULT_CONTEXT_SIZE, Unavailable
    from oam.models.scripted import SCRIPTED

    found = availability(model, context_size)
    report: dict[str, object] = {"available": True, "model": shown_name(model)}
    if isinstance(found, Unavailable):
        report |= {
            "available": False,
            "reason": found.reason,
            "message": well_formed(found.message),
        }
        report |= {"contextSize": context_size or DEFAULT_CONTEXT_SIZE, "supportedLanguages": []}
    else:
        if found.name == SCRIPTED:
            report["model"] = "scripted"
        report |= {"contextSize": found.context_size, "variant": well_formed(found.name)}
        report |= {"supportedLanguages": found.languages}
        if found.tool_format:
            report |= {"toolFormat": found.tool_format, "profile": found.profile}
            report["guards"] = found.guards
    write(dumps(report) if compact else indented(report))
    return 0 if report["available"] else EXIT_CODES["model_unavailable"]
