"""Against today's date for "tomorrow" or "on Friday": a small model seldom counts days.

Where it has written another date, it has counted, and a second try spoils as much as it mends.
"""

import re
from contextlib import suppress
from datetime import date, timedelta

from oam.agent.guards.asides import Asides, Question
from oam.agent.guards.proposal import Proposal, Verdict
from oam.core.json import spaced
from oam.core.transcript import Prompt, request_text, texts_of
from oam.families.step import Step

_ISO_DATE = re.compile(r"(?<!\d)\d{4}-\d\d-\d\d(?!\d)")
_YEAR = re.compile(r"(?<!\d)(19|20)\d\d(?!\d)")
_DAYS_AHEAD = 7
_WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")

_STATED_TODAY = Question(
    "Write today's date as each text states it, as YYYY-MM-DD. If it does not, write None.",
    (
        ("Text: You run a shop. It is Friday, 3 May 2024.", "2024-05-03"),
        ("Text: The offer ends on 2026-02-01.", "None"),
    ),
    max_tokens=10,
)


async def dates(proposal: Proposal) -> Verdict | None:
    step = proposal.step
    written = _dates_in(spaced([call.arguments for call in proposal.calls]))
    unstated = [day for day in written if not _is_given(day, step)]
    if not unstated:
        return None
    today = await _today(step, proposal.questions.asides)
    if today is None or today not in unstated:
        return None
    names = " and ".join(dict.fromkeys(call.name for call in proposal.calls))
    reason = f"{_calendar(today)} Call {names} with the right date."
    return Verdict("handedBack", reason, advice="call")


def _calendar(today: date) -> str:
    days = (today + timedelta(count) for count in range(-1, _DAYS_AHEAD + 1))
    yesterday, present, tomorrow, *later = (f"{_WEEKDAYS[day.weekday()]} {day}" for day in days)
    return (
        f"Yesterday: {yesterday}. Today: {present}. Tomorrow: {tomorrow}. Then: {', '.join(later)}."
    )


def _dates_in(text: str) -> list[date]:
    found = []
    for match in _ISO_DATE.findall(text):
        with suppress(ValueError):
            found.append(date.fromisoformat(match))
    return found


def _is_given(day: date, step: Step) -> bool:
    """The request holds its number, or the conversation all of it."""
    if re.search(rf"(?<![\d:])0?{day.day}(?![\d:])", request_text(step.entries)):
        return True
    return any(day.isoformat() in text for text in texts_of(step.entries))


async def _today(step: Step, asides: Asides) -> date | None:
    """What the instructions or the user say, or else the clock. None if the model does not tell."""
    texts = [step.instructions, *(e.text for e in step.entries if isinstance(e, Prompt))]
    dated = [line for text in texts for line in text.splitlines() if _YEAR.search(line)]
    if not dated:
        return date.today()
    reply = await asides.ask(_STATED_TODAY, f"Text: {' '.join(dated)}")
    if reply.text.strip() == "None":
        return date.today()
    return next(iter(_dates_in(reply.text)), None)
