"""A batch of short tickets to classify: `oam` against llama-server with four slots kept full.

Both get the same file, threads, words and schema, and have answered one row before the clock
starts. Prints one JSON line.
"""

import asyncio
import json
import random
import time
from contextlib import closing
from functools import partial

import click
from halves import DEFAULT_MODEL
from support import peers
from support.downloads import built_llama_server

from oam import open_model, run_batch
from oam.core.transcript import Prompt
from oam.engine.machine import thread_count
from oam.evaluation.targets import server_target
from oam.families.step import Step
from oam.models.upstream.request import chat_body, response_formats
from oam.schema.schema import Schema
from oam.store.locate import obtain

SLOTS, CONTEXT = 4, 8192
INSTRUCTIONS = (
    "You sort the support tickets of an online shop. billing: charges, refunds and invoices."
    " bug: the app or the site misbehaves. shipping: parcels that are late, lost or damaged."
    " account: logging in and personal details."
)
PROMPT = "Classify: {text}"
COMPLAINTS = {
    "billing": [
        "You charged me twice for the {item}.",
        "The invoice for my {item} shows the wrong tax.",
        "I sent the {item} back and still have no refund.",
    ],
    "bug": [
        "The app closes whenever I open the page of the {item}.",
        "Searching for a {item} gives error 500.",
        "The photos of the {item} never load in my browser.",
    ],
    "shipping": [
        "My {item} has stood at the depot for a week.",
        "The box with the {item} arrived crushed.",
        "The courier left my {item} at the wrong house.",
    ],
    "account": [
        "I cannot log in to order a {item}.",
        "I want to buy a {item} but have forgotten my password.",
        "Before I order the {item}, change the email on my profile.",
    ],
}
ITEMS = ["lamp", "kettle", "tent", "keyboard", "rug", "backpack", "printer", "mirror", "bicycle"]
GREETINGS = ["Hello.", "Good morning.", "Help!", "Dear team,", "Second time that I write."]
SCHEMA = Schema(
    {
        "type": "object",
        "properties": {"category": {"enum": [*COMPLAINTS]}},
        "required": ["category"],
    }
)


def tickets(count):
    """Each starts with its own number, so that no cache holds more than all rows share."""
    chance, rows = random.Random(0), []
    for number in chance.sample(range(10_000, 100_000), count):
        label = chance.choice([*COMPLAINTS])
        complaint = chance.choice(COMPLAINTS[label]).format(item=chance.choice(ITEMS))
        rows.append({"text": f"#{number} {chance.choice(GREETINGS)} {complaint}", "label": label})
    return rows


def by_oam(model, rows, **options):
    options |= {"schema": SCHEMA, "instructions": INSTRUCTIONS, "temperature": 0}
    answered = run_batch(rows, PROMPT, model=model, **options).rows
    return [row.get("category") for row in answered]


async def by_peer(url, rows):
    target, slots = server_target(url), asyncio.Semaphore(2 * SLOTS)  # one waits for each slot

    async def category(row):
        prompt = Prompt(PROMPT.format(**row))
        step = Step(instructions=INSTRUCTIONS, entries=[prompt], schema=SCHEMA)
        body = chat_body(step, keeps_calls=False) | response_formats(SCHEMA.shape)[0]
        async with slots:
            reply = await target(body | {"temperature": 0})
        return json.loads(reply["choices"][0]["message"]["content"])["category"]

    return await asyncio.gather(*map(category, rows))


def measured(classify, warm_up, rows):
    classify([warm_up])
    begun = time.perf_counter()
    categories = classify(rows)
    seconds = time.perf_counter() - begun
    right = sum(found == row["label"] for found, row in zip(categories, rows, strict=True))
    return {"seconds": round(seconds, 2), "right": right}


@click.command(help=__doc__)
@click.option("--model", "name", default=DEFAULT_MODEL, show_default=True)
@click.option("--rows", "count", default=200, show_default=True)
def main(name, count):
    warm_up, *rows = tickets(count + 1)
    flags = f"--threads {thread_count()} --ctx-size {CONTEXT} --parallel {SLOTS} --kv-unified"
    flags += " --reasoning off"
    with peers.llama_server(built_llama_server(), obtain(name)[1], *flags.split()) as (url, _):
        peer = measured(lambda some: asyncio.run(by_peer(url, some)), warm_up, rows)
    report = {"rows": count, "llama-server": peer}
    for label, probabilities in (("oam", True), ("oam --no-probabilities", False)):
        # Loaded anew, or the second run would find the rows of the first in its cache.
        with closing(open_model(name, context_size=CONTEXT)) as model:
            ours = measured(partial(by_oam, model, probabilities=probabilities), warm_up, rows)
        report[label] = ours | {"ratio": round(peer["seconds"] / ours["seconds"], 2)}
    click.echo(json.dumps(report))


if __name__ == "__main__":
    main()
