"""Has the model sum up the part of a conversation that no longer fits."""

from collections.abc import Callable, Sequence
from contextlib import aclosing

from oam.core.errors import OamError
from oam.core.json import spaced
from oam.core.sampling import GREEDY
from oam.core.transcript import Answer, Calls, Entry, Output, Prompt
from oam.families.step import Step
from oam.models.model import Delta, Model

_REQUEST = "Sum up the conversation above briefly. Keep names, facts and decisions."
_LEAD = "Summary of our conversation so far: "
_GAP = "\n[…]\n"


async def summarize(
    model: Model, entries: Sequence[Entry], max_tokens: int, on_progress: Callable[[], None]
) -> str | None:
    """As a prompt that stands for the entries. None if the model fails or says nothing."""
    try:
        return _LEAD + await summary_of(
            model, as_lines(entries), max_tokens, on_progress=on_progress
        )
    except OamError:
        return None


def as_lines(entries: Sequence[Entry], user: str = "User: ", model: str = "Assistant") -> str:
    return "\n".join(filter(None, (_line(entry, user, model) for entry in entries)))


async def summary_of(
    model: Model,
    text: str,
    max_tokens: int,
    request: str | None = None,
    on_progress: Callable[[], None] = lambda: None,
) -> str:
    """One inference. Of a text too long for the window, its start and its end are read."""
    room, summary = model.info.context_size - max_tokens, ""
    while text and max_tokens:
        prompt = Prompt(f"{text}\n\n{request or _REQUEST}")
        step = Step(entries=[prompt], sampling=GREEDY, max_tokens=max_tokens)
        if (count := await model.count_tokens(step)) <= room:
            async with aclosing(model.step(step)) as items:
                async for item in items:
                    on_progress()
                    summary += item.text if isinstance(item, Delta) else ""
            break
        half = int(len(text) * room / count * 0.45) - len(_GAP)
        text = text[:half] + _GAP + text[-half:] if half > 0 else ""
    if not summary.strip():
        raise OamError("generation_failed", "the model wrote no summary")
    return summary.strip()


def _line(entry: Entry, user: str, model: str) -> str:
    match entry:
        case Prompt(text=text):
            return user + text
        case Answer(text=text):
            return f"{model}: {text}"
        case Calls(calls=calls):
            return "\n".join(f"{model} called {c.name} {spaced(c.arguments)}" for c in calls)
        case Output(name=name, text=text):
            return f"{name} returned: {text}"
    return ""
