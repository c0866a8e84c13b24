"""With `required`: how many calls are valid, and how often the fast paths change the call."""

from collections import Counter

import click
import jsonschema

from oam import Agent, OamError
from oam.engine.request import Techniques
from oam.evaluation.cases import load_cases, parameters_of
from oam.models.local.loader import load
from oam.store.locate import obtain


def forced(model, case):
    *system, question = (message["content"] for message in case.messages)
    try:
        agent = Agent("\n\n".join(system), tools=case.tools, model=model, max_attempts=1)
        calls = agent.respond_sync(question, tool_choice="required").calls
    except OamError as error:
        click.echo(f"{case.id}: {error}", err=True)
        return None
    for call in calls:
        jsonschema.validate(call.arguments, parameters_of(case)[call.name])
    return [(call.name, call.arguments) for call in calls]


@click.command(help=__doc__)
@click.argument("cases_file")
@click.option("--cases", "count", default=50, show_default=True)
@click.option("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", show_default=True)
def main(cases_file, count, model):
    name, path = obtain(model)
    fast, plain = load(name, path), load(name, path, techniques=Techniques(False, False, False))
    totals = Counter()
    for case in load_cases(cases_file)[:count]:
        calls = forced(fast, case)
        totals.update(cases=1, valid=int(bool(calls)), same=int(calls == forced(plain, case)))
    click.echo(
        f"{totals['valid']} of {totals['cases']} valid; {totals['same']} as without the fast paths"
    )


if __name__ == "__main__":
    main()
