"""Limits on strings, numbers and sizes: combining them, and asking which the decoder can hold."""

import math
from collections.abc import Iterable

from oam.core.json import JSONObject, dumps

_RANGES = {
    "string": ("minLength", "maxLength"),
    "array": ("minItems", "maxItems"),
    "object": ("minProperties", "maxProperties"),
}
FORMATS = frozenset(
    ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid", "uri"]
)
_SMALL = 10**9
_EXACT = 2**53
_LARGEST_STEP = 10_000
"""Within bounds, the decoder's automaton for a larger `multipleOf` may outgrow its limits."""
_MOST_LISTED = 100_000


def tightest(kind: str, schemas: Iterable[JSONObject]) -> JSONObject | None:
    """The bounds that all of `schemas` put on a value of this type; None if no value fits."""
    schemas = list(schemas)
    if kind in ("number", "integer"):
        return _number_bounds(schemas, whole=kind == "integer")
    if kind not in _RANGES:
        return {}
    low, high = _RANGES[kind]
    least = max((schema[low] for schema in schemas if low in schema), default=0)
    most = min((schema[high] for schema in schemas if high in schema), default=math.inf)
    if least > most:
        return None
    return ({low: int(least)} if least else {}) | ({high: int(most)} if most < _SMALL else {})


def _number_bounds(schemas: list[JSONObject], *, whole: bool) -> JSONObject | None:
    bounds: JSONObject = {}
    edges = []
    for inclusive, exclusive, sign in (
        ("minimum", "exclusiveMinimum", 1),
        ("maximum", "exclusiveMaximum", -1),
    ):
        # Mirrored so that the larger is always the tighter.
        found = [(sign * s[inclusive], s.get(exclusive) is True) for s in schemas if inclusive in s]
        found += [
            (sign * s[exclusive], True)
            for s in schemas
            if not isinstance(s.get(exclusive, False), bool)  # a boolean is draft 4's flag
        ]
        if not found:
            continue
        value, strict = max(found)
        if whole:
            value, strict = (math.floor(value) + 1 if strict else math.ceil(value)), False
        bounds[exclusive if strict else inclusive] = sign * value
        edges.append((sign * value, strict))
    if len(edges) == 2:
        (low, low_strict), (high, high_strict) = edges
        if low > high or (low == high and (low_strict or high_strict)):
            return None
    return bounds


def listed_multiples(node: JSONObject) -> range | None:
    """All values of a shape whose `multipleOf` the decoder holds best as a list."""
    if not _is_sparse(node) or node["multipleOf"] % 1:
        return None
    step, bounds = int(node["multipleOf"]), _number_bounds([node], whole=True) or {}
    if len(bounds) < 2:
        return None
    first, last = -(-bounds["minimum"] // step), bounds["maximum"] // step
    return range(first * step, last * step + 1, step) if last - first < _MOST_LISTED else None


def _is_sparse(node: JSONObject) -> bool:
    is_bounded = all(
        any(key.lower().endswith(end) for key in node) for end in ("minimum", "maximum")
    )
    return is_bounded and node.get("multipleOf", 0) > _LARGEST_STEP


def decoder_objection(schema: JSONObject) -> str:
    """Why the decoder cannot hold a value to `schema`; empty if it can."""
    if all(key == "type" or _is_small_bound(key, value) for key, value in schema.items()):
        return ""
    if any(isinstance(value, int | float) and abs(value) > _EXACT for value in schema.values()):
        return "the number is too large to be held exactly"
    if _is_sparse(schema):
        if (multiples := listed_multiples(schema)) is None:
            return "there are too many multiples to list"
        return "" if multiples else "Unsatisfiable: no multiple lies within the bounds"
    from llguidance import LLMatcher  # slow to import, and most schemas never get here

    return LLMatcher.validate_grammar("start: %json " + dumps(schema))


def _is_small_bound(keyword: str, value: object) -> bool:
    is_bound = keyword.lower().endswith(("imum", "length"))
    return is_bound and isinstance(value, int) and abs(value) < _SMALL
