"""How many tokens a model may think for, in each step."""

DEFAULT_BUDGET = 1024
EFFORTS = {
    "none": 0,
    "minimal": 128,
    "low": 256,
    "medium": DEFAULT_BUDGET,
    "high": 4096,
    "xhigh": 16384,
    "max": 32768,
}
"""The budget for each of the APIs' levels of effort."""


def budget_of(think: bool | int | None) -> int | None:
    return DEFAULT_BUDGET * think if isinstance(think, bool) else think


def effort_for(budget: int) -> str:
    """Of the three levels that every server knows, the lowest that covers it."""
    return next((effort for effort in ("low", "medium") if budget <= EFFORTS[effort]), "high")
