"""A step in plain messages, for a back end that is told of tools and schemas in words."""

import re
from collections.abc import Sequence

from msgspec.structs import replace

from oam.core.json import spaced
from oam.core.transcript import Answer, Calls, Entry, Output, Prompt, results_so_far, turn_starts
from oam.core.words import paragraphs
from oam.families.signatures import outline
from oam.families.step import Step
from oam.schema.shape import ANY_OBJECT

SCHEMA_REQUEST = "Answer with JSON of this form:\n{schema}"
_NULL = re.compile(r'"type": "null"|"enum": \[[^]]*\bnull[],]')
_NULL_REQUEST = "Write null for what is not given."
OBJECT_REQUEST = "Answer with a JSON object."
REJECTION = "An earlier answer was refused. Avoid this fault: {reason}"
_SHORT_CHARS = 1500
"""Before a short prompt, a schema stays cached for the next. After a long one, it is in mind."""
_RESULT = "(The tool {name} was called with {arguments}, and returned: {text})"


def with_requests(step: Step, *, shows_schema: bool = True) -> list[Entry]:
    """The entries, with the schema and the faults of earlier attempts added."""
    return _with_objections(_with_form(step, shows_schema=shows_schema), step)


def objections_text(step: Step) -> str:
    return " ".join(objection.reason for objection in step.objections)


def _with_objections(entries: list[Entry], step: Step) -> list[Entry]:
    """The calls that were handed back are not shown: a small model would copy them."""
    if not step.objections:
        return entries
    *earlier, last = entries
    if isinstance(last, Prompt | Output):
        return [*earlier, replace(last, text=paragraphs(last.text, f"({objections_text(step)})"))]
    return [*entries, Prompt(objections_text(step))]


def _with_form(step: Step, *, shows_schema: bool) -> list[Entry]:
    requests, form = [], ""
    if step.schema and step.schema.request:
        if step.mode != "required":
            requests.append(step.schema.request(results_so_far(step.entries)))
        if isinstance(step.entries[-1], Output) and any(requests):  # all before it stays cached
            return [*step.entries, Prompt(paragraphs(*requests))]
    elif step.schema and step.schema.document == ANY_OBJECT:
        requests.append(OBJECT_REQUEST)
    elif step.schema and shows_schema:
        form = SCHEMA_REQUEST.format(schema=outline(step.schema.shape))
        if _NULL.search(spaced(step.schema.shape)):
            form += f"\n{_NULL_REQUEST}"
    if step.rejection:
        requests.append(REJECTION.format(reason=step.rejection))
    entries = list(step.entries)
    if not turn_starts(entries):
        entries.insert(0, Prompt(""))
    last = turn_starts(entries)[-1]
    prompt = entries[last]
    assert isinstance(prompt, Prompt)
    parts = (form, prompt.text) if len(prompt.text) <= _SHORT_CHARS else (prompt.text, form)
    entries[last] = replace(prompt, text=paragraphs(*parts, *requests))
    return entries


def without_calls(entries: Sequence[Entry]) -> list[Entry]:
    """Prompts and answers alone, taking turns. Each result joins the prompt that led to it."""
    plain: list[Entry] = []
    arguments: dict[str, str] = {}
    for entry in entries:
        if isinstance(entry, Calls):
            arguments = {call.id: spaced(call.arguments) for call in entry.calls}
        elif isinstance(entry, Output):
            given = arguments.get(entry.call_id, "{}")
            entry = Prompt(_RESULT.format(name=entry.name, arguments=given, text=entry.text))
        if isinstance(entry, Prompt) and plain and isinstance(last := plain[-1], Prompt):
            plain[-1] = Prompt(paragraphs(last.text, entry.text), images=last.images + entry.images)
        elif isinstance(entry, Prompt | Answer):
            plain.append(entry)
    return plain
