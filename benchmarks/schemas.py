"""Real-world schemas through `oam serve`, each reply judged by an independent validator."""

import asyncio
import json
import sys
from collections import Counter
from pathlib import Path

import click
import jsonschema
from served import Connection, asking, request, served


async def outcome(port, case, tokens):
    form = {"type": "json_schema", "json_schema": {"name": "example", "schema": case["schema"]}}
    body = asking(
        "Give a short, realistic example.", response_format=form, max_tokens=tokens, seed=1
    )
    async with Connection(port) as connection:
        status, data = await connection.send(request(body))
    reply = json.loads(data)
    if status != 200:
        click.echo(f"{case['id']}: {reply['error']['message']}", err=True)
        return f"{status} {reply['error']['code']}"
    (choice,) = reply["choices"]
    if choice["finish_reason"] != "stop":
        return choice["finish_reason"]
    kind = jsonschema.validators.validator_for(case["schema"], jsonschema.Draft202012Validator)
    validator = kind(case["schema"], format_checker=kind.FORMAT_CHECKER)
    if validator.is_valid(json.loads(choice["message"]["content"])):
        return "stop, valid"
    click.echo(f"{case['id']}: invalid: {choice['message']['content']}", err=True)
    return "stop, INVALID"


async def measure(port, cases, tokens):
    lanes = asyncio.Semaphore(4)

    async def one(case):
        async with lanes:
            return await outcome(port, case, tokens)

    return Counter(await asyncio.gather(*map(one, cases)))


@click.command(help=__doc__)
@click.argument("cases_file", type=click.Path(exists=True, path_type=Path))
@click.option("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", show_default=True)
@click.option("--tokens", default=200, show_default=True)
def main(cases_file, model, tokens):
    cases = [json.loads(line) for line in cases_file.read_text().splitlines()]
    with served("--model", model) as (port, _):
        counts = asyncio.run(measure(port, cases, tokens))
    for label, count in counts.most_common():
        click.echo(f"{label}: {count} of {len(cases)}")
    sys.exit(bool(counts["stop, INVALID"]))


if __name__ == "__main__":
    main()
