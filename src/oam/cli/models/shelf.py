"""`oam models`."""

from collections import defaultdict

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


@click.group(invoke_without_command=True)
@click.pass_context
def models(context: click.Context) -> None:
    """Download, list and remove local models. By itself, it lists them."""
    if context.invoked_subcommand is None:
        context.invoke(list_)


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
    """List the models on disk, with those of Ollama, LM Studio and the Hugging Face cache."""
    from oam.core.json import dumps, well_formed
    from oam.store.inventory import all_models

    stored, called = all_models(), _other_names()
    if as_json:
        listed = [
            {
                "name": well_formed(model.name),
                "path": well_formed(str(model.path)),
                "bytes": model.size_bytes,
                "default": "system" in called[model.name],
                "aliases": [name for name in called[model.name] if name != "system"],
                "source": model.keeper,
                "converted": model.is_converted,
            }
            for model in stored
        ]
        write(dumps({"models": listed}))
        return
    width = max((len(model.name) for model in stored), default=0)
    for model in stored:
        remarks = [f"({name})" for name in called[model.name]]
        remarks += [] if model.keeper == "oam" else [f"in {model.keeper}"]
        remarks += [] if model.is_converted else ["- its first use converts it"]
        size = readable_size(model.size_bytes)
        write(f"{model.name:{width}}  {size:>7}  {' '.join(remarks)}".rstrip())
    if not stored:
        note("No model is on disk. `oam models pull` gets the default one.")


def _other_names() -> defaultdict[str, list[str]]:
    """For each listed name, the short names and aliases that lead to it."""
    from oam.core.config import config, unaliased
    from oam.store.inventory import find
    from oam.store.reference import SHORT_NAMES, SYSTEM

    called = defaultdict(list)
    for name in dict.fromkeys([SYSTEM, *SHORT_NAMES, *config().aliases]):
        if (found := find(unaliased(name))) and name not in (found.name, *found.other_names):
            called[found.name].append(name)
    return called


@models.command()
@click.argument("name")
def remove(name: str) -> None:
    """Remove a downloaded or converted model. No other files are ever touched."""
    from oam.core.config import unaliased
    from oam.store.locate import remove_model

    write(f"Removed {remove_model(unaliased(name))}")


@models.command()
def stop() -> None:
    """Have the warm process free its models and leave, once its callers have finished."""
    from oam.models.warm.launch import dismiss

    dismiss()
