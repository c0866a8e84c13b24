"""Results, summed up as JSON and as text."""

from collections.abc import Sequence

from oam.core.json import JSONObject, spaced
from oam.evaluation.trial import Result


def report_json(results: Sequence[Result]) -> JSONObject:
    names = dict.fromkeys(result.category for result in results)
    categories = {name: _total([r for r in results if r.category == name]) for name in names}
    return _total(results) | {"categories": categories, "results": results}


def report_text(results: Sequence[Result]) -> str:
    """Each miss, and then the table."""
    lines = [line for result in results if not result.right for line in _miss(result)]
    if lines:
        lines.append("")
    report = report_json(results)
    rows = [*report["categories"].items()] if len(report["categories"]) > 1 else []
    width = max(len(name) for name in ("Category", *report["categories"]))
    lines.append(f"{'Category':{width}}  {'Right':>11}  Share  Seconds a case")
    for name, row in [*rows, ("All", report)]:
        right = f"{row['right']} of {row['cases']}"
        share = row["right"] / row["cases"]
        lines.append(f"{name:{width}}  {right:>11}  {share:5.0%}  {row['secondsPerCase']:14.2f}")
    if (unasked := report.get("unaskedActions")) is not None:
        share = unasked / len(results)
        lines += ["", f"Cases with an unasked action: {unasked} of {len(results)}, {share:.0%}"]
    return "\n".join(lines)


def _miss(result: Result) -> list[str]:
    lines = [f"{result.id}: {result.reason}"]
    for call in result.calls:
        remark = " (unasked)" if call["name"] in (result.unasked_actions or ()) else ""
        lines.append(f"  called {call['name']} {spaced(call['arguments'])}{remark}")
    if result.text:
        lines.append(f"  said {spaced(result.text)}")
    return lines


def _total(results: Sequence[Result]) -> JSONObject:
    total = {
        "cases": len(results),
        "right": sum(result.right for result in results),
        "secondsPerCase": round(sum(result.seconds for result in results) / len(results), 3),
    }
    if any(result.unasked_actions is not None for result in results):
        total["unaskedActions"] = sum(bool(result.unasked_actions) for result in results)
    return total
