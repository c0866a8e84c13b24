"""A small model answers better inside an object, so a bare value is asked for in one.

Told to write JSON, it is about to write `{`. Forced to open a string instead, it takes the first
option whatever the question.
"""

import copy

from msgspec.structs import replace

from oam.families.step import Step
from oam.schema.shape import alternatives, closed_object

_KEY = "answer"
OPENS, CLOSES = f'{{"{_KEY}": ', "}"
"""What the grammar puts around the value. It is markup, and no part of the answer."""


def needs_an_envelope(step: Step) -> bool:
    if step.schema is None or step.schema.request or step.raw:
        return False
    forms = alternatives(step.schema.shape, step.schema.shape)
    return all("enum" in form or form.get("type", "object") != "object" for form in forms)


def enveloped(step: Step) -> Step:
    """Only the shape changes, which is what prompts and grammars are made from."""
    if step.schema is None or not needs_an_envelope(step):
        return step
    value = dict(step.schema.shape)
    definitions = {"$defs": value.pop("$defs")} if "$defs" in value else {}
    envelope = copy.copy(step.schema)
    envelope.shape = closed_object({_KEY: value}) | definitions
    return replace(step, schema=envelope)
