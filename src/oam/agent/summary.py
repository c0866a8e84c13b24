"""Has the model sum up the part of a conversation that no longer fits."""

from collections.abc import Callable, Sequence
from contextlib import aclosing

from oam.core.errors import OamError
from oam.core.json import spaced
from oam.core.sampling import GREEDY
from oam.core.transcript import Answer, Calls, Entry, Output, Prompt
from oam.formats.step import Step
from oam.models.model import Delta, Model

_REQUEST = (
    "{conversation}\n\nSum up the conversation above briefly. Keep names, facts and decisions."
)
_LEAD = "Summary of our conversation so far: "
_GAP = "\n[…]\n"


async def summarize(
    model: Model, entries: Sequence[Entry], max_tokens: int, on_progress: Callable[[], None]
) -> str | None:
    """None if the model fails or says nothing."""
    text = "\n".join(filter(None, map(_line, entries)))
    room = model.info.context_size - max_tokens
    while text and max_tokens:
        prompt = Prompt(_REQUEST.format(conversation=text))
        step = Step(entries=[prompt], sampling=GREEDY, max_tokens=max_tokens)
        if (count := await model.count_tokens(step)) <= room:
            return await _written(model, step, on_progress)
        half = int(len(text) * room / count * 0.45) - len(_GAP)  # keep its start and its end
        text = text[:half] + _GAP + text[-half:] if half > 0 else ""
    return None


async def _written(model: Model, step: Step, on_progress: Callable[[], None]) -> str | None:
    summary = ""
    try:
        async with aclosing(model.step(step)) as items:
            async for item in items:
                on_progress()
                summary += item.text if isinstance(item, Delta) else ""
    except OamError:
        return None
    return _LEAD + summary.strip() if summary.strip() else None


def _line(entry: Entry) -> str:
    match entry:
        case Prompt(text=text):
            return f"User: {text}"
        case Answer(text=text):
            return f"Assistant: {text}"
        case Calls(calls=calls):
            return "\n".join(f"Assistant called {c.name} {spaced(c.arguments)}" for c in calls)
        case Output(name=name, text=text):
            return f"{name} returned: {text}"
    return ""
