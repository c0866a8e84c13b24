"""An answer's fields, and how sure the model was of those that are a choice among options.

Text is handled as Latin-1 here, one character to a byte, since a token may end inside a letter.
"""

import json
import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

from oam.core.events import TokenScore
from oam.core.json import JSON, JSONObject, dumps
from oam.schema.schema import Schema
from oam.schema.shape import alternatives

SCORED_ALTERNATIVES = 20
WHOLE_ANSWER = "answer"
"""The one field of an answer that is not an object."""
_BETWEEN_VALUES = re.compile(r"[\s,:]*")


class Fields:
    def __init__(self, schema: Schema[Any] | None) -> None:
        root = schema.shape if schema else {}
        forms = [form for form in alternatives(root, root) if form.get("type") != "null"]
        self._is_object = bool(forms) and all(form.get("properties") for form in forms)
        nodes: dict[str, list[JSONObject]] = {} if self._is_object else {WHOLE_ANSWER: [root]}
        for form in forms if self._is_object else ():
            for name, node in form["properties"].items():
                nodes.setdefault(name, []).append(node)
        self.names = [*nodes]
        options = {name: _options({"anyOf": its}, root) for name, its in nodes.items()}
        self.choices = {name: its for name, its in options.items() if len(its) > 1}
        """The options of each field that is a choice, as JSON text."""

    def values(self, answer: JSON) -> JSONObject:
        return (answer or {}) if self._is_object else {WHOLE_ANSWER: answer}

    def probabilities(self, written: str, scores: Sequence[TokenScore]) -> dict[str, float]:
        """`written` is the answer's JSON. `scores` are of its tokens, and any markup before it."""
        text = _latin(b"".join(score.data for score in scores))
        start = text.rfind(_latin(written.strip().encode()))
        if not scores or start < 0:
            return {}
        return {
            name: round(_probability(text[:at], text[at:end], self.choices[name], scores), 3)
            for name, at, end in self._spans(text, start)
            if name in self.choices
        }

    def _spans(self, text: str, start: int) -> Iterator[tuple[str, int, int]]:
        """Each field's name, and where its value starts and ends."""
        if not self._is_object:
            yield WHOLE_ANSWER, start, _end_of_value(text, start)
        elif text[start] == "{":
            at = _next_value(text, start + 1)
            while text[at] != "}":
                key_end = _end_of_value(text, at)
                value_start = _next_value(text, key_end)
                value_end = _end_of_value(text, value_start)
                yield json.loads(text[at:key_end].encode("latin-1")), value_start, value_end
                at = _next_value(text, value_end)


def _options(node: JSONObject, root: JSONObject) -> set[str]:
    """Empty unless all its values can be listed."""
    values: list[JSON] = []
    for form in alternatives(node, root):
        if "enum" in form:
            values += form["enum"]
        elif form.get("type") == "boolean":
            values += [True, False]
        elif form.get("type") == "null":
            values.append(None)
        else:
            return set()
    if any(isinstance(value, dict | list) for value in values):
        return set()
    return {_latin(dumps(value).encode()) for value in values}


def _probability(lead: str, chosen: str, options: set[str], scores: Sequence[TokenScore]) -> float:
    """Follows the tokens that were written after `lead`, until they leave one option.

    At each, some probability branches off: to other options, or to other tokens of the chosen one.
    """
    on_the_path, branched_to_chosen, text = 1.0, 0.0, ""
    for score in scores:
        before, text = text, text + _latin(score.data)
        if len(text) < len(lead) or len(options) < 2:
            continue
        kept = _still_possible(text, lead, options)
        if kept == options and text == lead + '"':
            continue
        chances = {token.data: math.exp(token.logprob) for token in (*score.alternatives, score)}
        total, to_chosen, unseen = chances[score.data], 0.0, options - kept
        for data, chance in chances.items():
            possible = _still_possible(before + _latin(data), lead, options)
            if data == score.data or not possible or possible == kept == options:
                continue
            total += chance
            unseen -= possible
            # A shorter token that leaves other options open is the usual start of one of those.
            if chosen in possible and possible <= kept:
                to_chosen += chance / len(possible)
        # An option that is not among the likeliest tokens is given all that it could have had. So
        # a model that wanted to write something else altogether does not pass for sure.
        total += min(max(0, 1 - sum(chances.values())), len(unseen) * min(chances.values()))
        if not total:
            return 0
        branched_to_chosen += on_the_path * to_chosen / total
        on_the_path *= chances[score.data] / total
        options = kept
    return on_the_path + branched_to_chosen


def _still_possible(text: str, lead: str, options: set[str]) -> set[str]:
    if not text.startswith(lead):
        return set()
    begun = text[len(lead) :]
    return {
        option
        for option in options
        if option.startswith(begun) or (begun.startswith(option) and begun[len(option)] in ",}")
    }


def _next_value(text: str, at: int) -> int:
    between = _BETWEEN_VALUES.match(text, at)
    assert between
    return between.end()


def _end_of_value(text: str, start: int) -> int:
    return json.JSONDecoder().raw_decode(text, start)[1]


def _latin(data: bytes) -> str:
    return data.decode("latin-1")
