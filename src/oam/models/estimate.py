"""Token counts for a back end that has no tokenizer at hand."""

import math

from oam.core.json import dumps
from oam.core.transcript import Calls, Foreign, Prompt
from oam.families.step import Step

_BYTES_PER_TOKEN = 4
_IMAGE_TOKENS = 256


def estimated_tokens(text: str) -> int:
    return math.ceil(len(text.encode(errors="replace")) / _BYTES_PER_TOKEN)


def estimated_input(step: Step) -> int:
    texts = [
        step.instructions,
        step.prefill,
        *(dumps(tool.definition) for tool in step.shown(step.tools)),
    ]
    texts += [
        dumps(entry.calls) if isinstance(entry, Calls) else entry.text
        for entry in step.entries
        if not isinstance(entry, Foreign)
    ]
    return estimated_tokens("".join(texts)) + image_tokens(step)


def image_tokens(step: Step) -> int:
    return _IMAGE_TOKENS * sum(len(e.images) for e in step.entries if isinstance(e, Prompt))
