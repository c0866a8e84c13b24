"""How many fields are right under a schema, and when the same model is only asked for them.

The cases of extraction.jsonl are model-labelled. Eight run at once, so no time here means anything.
"""

import asyncio
import json
from collections import Counter
from pathlib import Path

import click
from halves import DEFAULT_MODEL

from oam.core.json import json_within
from oam.evaluation.targets import CaseFailed, model_target, server_target
from oam.models.local.loader import load
from oam.store.locate import obtain

AT_ONCE = 8
SETTINGS = {"temperature": 0, "max_tokens": 120}
PLAIN_REQUEST = "Answer with nothing but JSON that is valid under this JSON Schema: {schema}"


def cases(*, held_out):
    lines = Path(__file__).with_name("extraction.jsonl").read_text("utf-8").splitlines()
    half = len(lines) // 2
    return [*map(json.loads, lines[:half] if held_out else lines[half:])]


def body(case, *, plain):
    if plain:
        request = PLAIN_REQUEST.format(schema=json.dumps(case["schema"]))
        return {"messages": [{"role": "user", "content": f"{case['prompt']}\n\n{request}"}]}
    form = {"type": "json_schema", "json_schema": {"name": "answer", "schema": case["schema"]}}
    return {"messages": [{"role": "user", "content": case["prompt"]}], "response_format": form}


def normal(value):
    if isinstance(value, list):
        return [*map(normal, value)]
    return value.strip().lower() if isinstance(value, str) else value


def fields_of(text, case):
    """A bare value also counts without its quotes, or alone in an object."""
    try:
        value = json_within(text)
    except ValueError:
        value = text
    if case["schema"].get("type") == "object":
        return value if isinstance(value, dict) else {}
    if isinstance(value, dict) and len(value) == 1:
        (value,) = value.values()
    return {"answer": value}


async def score(chosen, target, *, plain):
    lanes, right, total = asyncio.Semaphore(AT_ONCE), Counter(), Counter()

    async def run(case):
        async with lanes:
            try:
                reply = await target(SETTINGS | body(case, plain=plain))
                fields = fields_of(reply["choices"][0]["message"]["content"] or "", case)
            except CaseFailed:
                fields = {}
        for name, accepted in case["expected"].items():
            total[case["category"]] += 1
            if name in fields and normal(fields[name]) in map(normal, accepted):
                right[case["category"]] += 1
            else:
                click.echo(
                    f"{case['id']}: {name} is {fields.get(name)!r}, not {accepted}", err=True
                )

    await asyncio.gather(*map(run, chosen))
    kinds = {kind: f"{right[kind]}/{count}" for kind, count in sorted(total.items())}
    label = "asked plainly" if plain else "under the schema"
    click.echo(json.dumps({"run": label, "right": right.total(), "fields": total.total()} | kinds))


async def compare(chosen, target, plain_too):
    await score(chosen, target, plain=False)
    if plain_too:
        await score(chosen, target, plain=True)


@click.command(help=__doc__)
@click.option("--model", "name", default=DEFAULT_MODEL, show_default=True)
@click.option("--server", metavar="URL", help="Score this server in place of a model.")
@click.option("--held-out/--tuning", default=True, help="Which half of the cases.")
@click.option("--plain/--no-plain", default=True, help="Also ask without a grammar.")
@click.option("--cases", "count", default=120, show_default=True)
def main(name, server, held_out, plain, count):
    target = server_target(server) if server else model_target(load(*obtain(name)))
    asyncio.run(compare(cases(held_out=held_out)[:count], target, plain))


if __name__ == "__main__":
    main()
