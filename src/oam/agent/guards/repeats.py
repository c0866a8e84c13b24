"""Against a model that makes the same call for ever. Polling and running tests again pass."""

from oam.agent.guards.proposal import Proposal, Verdict
from oam.core.calls import ToolCall
from oam.core.json import JSON
from oam.core.transcript import results_so_far, rounds_so_far

_REPEATS_TO_OBJECT = 3
_REPEATS_TO_FAIL = 32


async def repeats(proposal: Proposal) -> Verdict | None:
    count = _equal_rounds(proposal)
    names = ", ".join(dict.fromkeys(call.name for call in proposal.calls))
    finding = f"{names} has returned the same {count} times in a row"
    if count >= _REPEATS_TO_FAIL:
        return Verdict("failed", f"{finding}, and the model goes on calling it")
    if count >= _REPEATS_TO_OBJECT:
        return Verdict("handedBack", f"{finding}. Call it again only if that may yet change.")
    return None


def _equal_rounds(proposal: Proposal) -> int:
    """How many of the latest rounds made just these calls, and all got the same results."""
    entries = proposal.step.entries
    texts = {result.call_id: result.text for result in results_so_far(entries)}
    results: list[list[str | None]] = []
    for round_ in reversed(rounds_so_far(entries)):
        returned = [texts.get(call.id) for call in round_.calls]
        if _written(round_.calls) != _written(proposal.calls):
            break
        if results and returned != results[0]:
            break
        results.append(returned)
    return len(results)


def _written(calls: tuple[ToolCall, ...]) -> list[tuple[str, JSON]]:
    return [(call.name, call.arguments) for call in calls]
