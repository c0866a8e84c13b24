"""Fits the logit biases of a profile that ships with oam, as `oam eval --tune` does a user's.

The examples are the shipped cases, decisions.jsonl and the tuning halves of the two BFCL samples.
Run it again after any change to a family's wording or to how tools are listed.
"""

import asyncio
import json
import pickle
from pathlib import Path

import click
from halves import DEFAULT_MODEL, bfcl, turns, wide_bfcl
from msgspec.structs import replace

from oam.cli import flags
from oam.evaluation.cases import Case
from oam.evaluation.fitting import fits
from oam.evaluation.tuning import samples_of
from oam.models.local.loader import load
from oam.models.local.profile import SHIPPED, profile_path, prompt_digest, save_profile
from oam.store.locate import obtain


def decision_cases():
    """They say only whether a call is right, and not which."""
    for line in Path(__file__).with_name("decisions.jsonl").read_text("utf-8").splitlines():
        group = json.loads(line)
        any_call = [{group["tools"][0]["function"]["name"]: {}}]
        for key, answers in (("call", any_call), ("answer", [])):
            for text in group[key]:
                messages = [*group["messages"], {"role": "user", "content": text}]
                yield Case(messages=messages, tools=group["tools"], answers=answers)


@click.command(help=__doc__)
@click.argument("bfcl_file")
@click.argument("wide_file")
@click.option("--model", "name", default=DEFAULT_MODEL, show_default=True)
@flags.guards
@click.option("--logits", type=click.Path(path_type=Path), help="A file to keep them in, or reuse.")
def main(bfcl_file, wide_file, name, guards, logits):
    model = load(*obtain(name))
    profile = replace(
        model.profile,
        model=name,
        prompt=prompt_digest(model.format),
        listing="signatures",
        guards=model.profile.guards if guards is None else guards,
    )
    model.use(profile)
    if logits and logits.exists():
        samples = pickle.loads(logits.read_bytes())
    else:
        cases = [*turns(held_out=False), *decision_cases(), *bfcl(bfcl_file, held_out=False)]
        with click.progressbar([*cases, *wide_bfcl(wide_file, held_out=False)]) as bar:
            samples = asyncio.run(samples_of(model, bar))
        if logits:
            logits.write_bytes(pickle.dumps(samples))
    found = fits(samples)
    for situation, fit in found.items():
        click.echo(f"{situation}: {fit}")
    # A threshold is chosen on whole turns, so it stays.
    biases = {
        situation: replace(fit.bias, threshold=profile.biases.get(situation, fit.bias).threshold)
        for situation, fit in found.items()
    }
    save_profile(replace(profile, biases=biases), profile_path(model.info.weights_digest, SHIPPED))


if __name__ == "__main__":
    main()
