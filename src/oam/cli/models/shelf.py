"""`oam models`."""

import click

from oam.cli import flags
from oam.cli.console.terminal import note, write
from oam.core.errors import OamError
from oam.core.sizes import readable_size

_name = click.argument("name", required=False)


def _chosen(name: str | None, model: str | None) -> str:
    from oam.models.choice import local_model_name

    if name and model and name != model:
        raise OamError("usage", "name one model: as NAME, or with --model")
    return local_model_name(name or model)


@click.group()
def models() -> None:
    """Download, list and remove local models."""


@models.command()
@_name
@flags.model
@click.option("--upgrade", is_flag=True, help="Move `system` from an earlier default to today's.")
def pull(name: str | None, model: str | None, upgrade: bool) -> None:
    """Download and convert a model, or the default one."""
    from oam.store.locate import obtain, obtain_newest_default

    if upgrade and (name or model):
        raise OamError("usage", "--upgrade gets the default model, and takes no name")
    if upgrade:
        real_name, path = obtain_newest_default()
    else:
        real_name, path = obtain(_chosen(name, model))
    note(f"{real_name} is ready")
    write(str(path))


@models.command()
@_name
@flags.model
def path(name: str | None, model: str | None) -> None:
    """Print the path of a model's GGUF file. Exits 3 if it is not on disk."""
    from oam.store.locate import not_on_disk, on_disk

    name = _chosen(name, model)
    if not (found := on_disk(name)):
        raise OamError("model_unavailable", not_on_disk(name))
    write(str(found[1]))


@models.command("list")
@flags.as_json
def list_(as_json: bool) -> None:
    """List the models on disk."""
    from oam.core.json import dumps
    from oam.store import shelf

    stored, default = shelf.stored_models(), shelf.find_default()
    is_default = {model.name: bool(default and default[1] == model.path) for model in stored}
    if as_json:
        listed = [
            {"name": name, "path": str(path), "bytes": size, "default": is_default[name]}
            for name, path, size in stored
        ]
        write(dumps({"models": listed}))
        return
    width = max((len(model.name) for model in stored), default=0)
    for name, _, size in stored:
        write(f"{name:{width}}  {readable_size(size):>7}" + "  (system)" * is_default[name])
    if not stored:
        note("No model is on disk. `oam models pull` gets the default one.")


@models.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove a downloaded or converted model. Your own files are never touched."""
    from oam.store.locate import remove_model

    write(f"Removed {remove_model(name)}")
