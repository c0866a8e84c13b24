"""Fits the weights by which a model's first logits decide between a call and words.

The examples are decisions.jsonl and the tuning halves of turns.jsonl and of the BFCL sample.
Run it again after any change to the family's wording or to how tools are listed.
"""

import asyncio
import json
import sys
from pathlib import Path

import click
import msgspec
import numpy as np
from halves import MODEL, bfcl, turns

from oam import OamError
from oam.formats.readout import Readout, log_probabilities
from oam.formats.step import Step
from oam.models.local_loader import load
from oam.server.codecs.chat import ChatCodec
from oam.server.errors import ApiError
from oam.store.locate import obtain

TOKENS = 512
PENALTY = 100.0
CUE_SCALE = 10.0
"""Cues are few, so they are penalized less."""
FOLDS = 10


class Recorder:
    """Takes a readout's place, and keeps what it is shown."""

    def log_odds(self, logits, cues):
        self.seen = log_probabilities(logits), cues
        return 0


def examples(bfcl_file):
    """Messages, tools, and whether a call is right."""
    for line in Path(__file__).with_name("decisions.jsonl").read_text("utf-8").splitlines():
        group = json.loads(line)
        for key in ("call", "answer"):
            for text in group[key]:
                question = {"role": "user", "content": text}
                yield [*group["messages"], question], group["tools"], key == "call"
    for case in [*turns(held_out=False), *bfcl(bfcl_file, held_out=False)]:
        yield case.messages, case.tools, bool(case.answers)


async def measure(model_name, bfcl_file):
    recorder, rows, groups = Recorder(), [], {}
    model = load(*obtain(model_name), readout=recorder)
    with click.progressbar([*examples(bfcl_file)], file=sys.stderr) as bar:
        for messages, tools, is_call in bar:
            try:
                chat = ChatCodec({"messages": messages, "tools": tools}).chat
            except (OamError, ApiError):
                continue
            given = {"instructions": chat.instructions, "entries": chat.entries, "max_tokens": 1}
            async for _ in model.step(
                Step(tools=chat.tools, enabled=chat.tools, mode="allowed", **given)
            ):
                pass
            rows.append(
                (*recorder.seen, is_call, groups.setdefault(json.dumps(tools), len(groups)))
            )
    return [np.array(column) for column in zip(*rows, strict=True)]


def fitted(logprobs, cues, is_call, penalty=PENALTY, count=TOKENS):
    """Logistic regression on the tokens that are likeliest on average."""
    tokens = np.argsort(-logprobs.mean(0))[:count]
    centre = logprobs[:, tokens].mean(0)
    inputs = np.hstack([logprobs[:, tokens] - centre, cues * CUE_SCALE]).astype(np.float64)
    weights = np.zeros(inputs.shape[1])
    for _ in range(15):  # Newton's method
        chance = 1 / (1 + np.exp(-inputs @ weights))
        curvature = (inputs.T * (chance * (1 - chance))) @ inputs + penalty * np.eye(len(weights))
        weights += np.linalg.solve(curvature, inputs.T @ (is_call - chance) - penalty * weights)
    by_token, by_cue = weights[:count], weights[count:] * CUE_SCALE
    by_cue[0] -= centre @ by_token  # the first cue is always 1
    return Readout(tokens.tolist(), by_token.round(5).tolist(), by_cue.round(4).tolist())


def cross_validated(logprobs, cues, is_call, groups, **settings):
    """Each example's log-odds, by weights that have seen no example with its tools."""
    scores = np.zeros(len(is_call))
    for fold in range(FOLDS):
        out = groups % FOLDS == fold
        readout = fitted(logprobs[~out], cues[~out], is_call[~out], **settings)
        scores[out] = [*map(readout.log_odds, logprobs[out], cues[out])]
    return scores


@click.command(help=__doc__)
@click.argument("bfcl_file")
@click.argument("output", type=click.Path(path_type=Path))
@click.option("--model", default=MODEL, show_default=True)
@click.option("--logits", type=click.Path(path_type=Path), help="An .npz file to keep or reuse.")
def main(bfcl_file, output, model, logits):
    is_kept = logits and logits.exists()
    data = [*np.load(logits).values()] if is_kept else asyncio.run(measure(model, bfcl_file))
    if logits and not is_kept:
        np.savez(logits, *data)
    output.write_bytes(msgspec.json.encode(fitted(*data[:3])))
    is_call, calls = data[2], cross_validated(*data) > 0
    click.echo(f"cross-validated: {calls[is_call].sum()} of {is_call.sum()} calls are made,")
    click.echo(f"and {(~calls[~is_call]).sum()} of {(~is_call).sum()} answers stay words")


if __name__ == "__main__":
    main()
