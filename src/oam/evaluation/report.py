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
    lines = []
    for miss in (result for result in results if not result.right):
        lines.append(f"{miss.id}: {miss.reason}")
        lines += [f"  called {call['name']} {spaced(call['arguments'])}" for call in miss.calls]
        lines += [f"  said {spaced(miss.text)}"] * bool(miss.text)
    report = report_json(results)
    rows = [*report["categories"].items()] if len(report["categories"]) > 1 else []
    width = max(len(name) for name in ("Category", *report["categories"]))
    lines += [""] * bool(lines) + [f"{'Category':{width}}  {'Right':>11}  Share  Seconds a case"]
    for name, row in [*rows, ("All", report)]:
        right = f"{row['right']} of {row['cases']}"
        share = row["right"] / row["cases"]
        lines.append(f"{name:{width}}  {right:>11}  {share:5.0%}  {row['secondsPerCase']:14.2f}")
    return "\n".join(lines)


def _total(results: Sequence[Result]) -> JSONObject:
    return {
        "cases": len(results),
        "right": sum(result.right for result in results),
        "secondsPerCase": round(sum(result.seconds for result in results) / len(results), 3),
    }
