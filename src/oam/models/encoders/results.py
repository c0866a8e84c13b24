"""What a reranker gives. It stands apart, so that importing it loads no model code."""

from msgspec import Struct


class Ranked(Struct, frozen=True):
    index: int
    """Its place among the documents that were given."""
    score: float
    """The model's logit: higher is better, and there are no bounds."""
    document: str
