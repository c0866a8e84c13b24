"""`oam cache`."""

import click

from oam.cli import flags
from oam.cli.console.terminal import write
from oam.core.sizes import readable_size


@click.group(invoke_without_command=True)
@flags.as_json
@click.pass_context
def cache(context: click.Context, as_json: bool) -> None:
    """Show or clear the disk cache of prompts that the model has already read."""
    if context.invoked_subcommand is None:
        context.invoke(show, as_json=as_json)


@cache.command()
@flags.as_json
def show(as_json: bool) -> None:
    """Show where the cache is and how large."""
    from oam.core.json import dumps
    from oam.engine import disk_cache

    path, files, limit = disk_cache.root(), disk_cache.files(), disk_cache.limit_bytes()
    size = sum(file.size_bytes for file in files)
    if as_json:
        write(dumps({"path": str(path), "entries": len(files), "bytes": size, "limitBytes": limit}))
    else:
        write(
            f"{path}\nEntries: {len(files)}\nSize: {readable_size(size)} of {readable_size(limit)}"
        )


@cache.command()
def clear() -> None:
    """Empty the cache. Models and transcripts stay."""
    from oam.engine import disk_cache

    write(f"Freed {readable_size(disk_cache.clear())}")
