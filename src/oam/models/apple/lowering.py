"""Narrows a shape to what Apple's decoder takes, and turns its values back.

What the dialect cannot say (any value, maps, tuples, null, enums that are not text) is generated
as a string that holds JSON.
"""

import math
from contextlib import suppress

from oam.core.json import JSON, JSONObject, loads, spaced
from oam.families.signatures import limits_in_words, outline
from oam.schema.dialect import generation_schema, without_null
from oam.schema.shape import closed_object, definition_name, dereference

_AS_TEXT = "x-json-text"
_NULL_IF_ABSENT = "x-null-if-absent"
_WRAPPER = "value"
_LARGEST_BOUND = 2**53
_KEPT = ("minimum", "maximum", "minItems", "maxItems")
_JSON_TYPES: dict[type, str] = {dict: "object", list: "array", str: "string"}


class Lowered:
    def __init__(self, shape: JSONObject) -> None:
        self._source = shape
        self._names = {name: f"Part{n}" for n, name in enumerate(shape.get("$defs", {}), 1)}
        self._definitions: JSONObject = {}
        self._inlining: set[str] = set()
        root = self._lower(dereference(shape, shape))
        self.is_wrapped = not all("properties" in node for node in root.get("anyOf", [root]))
        if self.is_wrapped:
            root = closed_object({_WRAPPER: root}, [_WRAPPER])
        self.shape = root | ({"$defs": self._definitions} if self._definitions else {})

    def dialect(self, title: str) -> JSONObject:
        document: JSONObject = _unmarked(generation_schema(self.shape, title))
        return document

    def restored(self, value: JSON) -> JSON:
        """Leaves alone whatever is not as expected: validation comes next."""
        value = self._restore(value, self.shape)
        return value.get(_WRAPPER) if self.is_wrapped and isinstance(value, dict) else value

    def _lower(self, node: JSONObject) -> JSONObject:
        if "$ref" in node:
            return self._reference(node)
        if "enum" in node:
            if all(isinstance(value, str) for value in node["enum"]):
                return _noted(node, {"type": "string", "enum": node["enum"]})
            texts = [*map(spaced, node["enum"])]
            return _noted(node, {"type": "string", "enum": texts, _AS_TEXT: True})
        if "anyOf" in node:
            return self._union(node)
        match node.get("type"):
            case "object" if node["properties"] or not _is_open(node):
                return self._members(node)
            case "array" if "prefixItems" not in node and node["items"] is not False:
                items = {"type": "array", "items": self._lower(node["items"] or {})}
                return _noted(node, items | _bounds(node))
            case "integer" | "number" | "string" | "boolean" as kind:
                return _noted(node, {"type": kind} | _bounds(node))
        return self._as_text(node)

    def _reference(self, node: JSONObject) -> JSONObject:
        name, target = definition_name(node), dereference(node, self._source)
        if target.get("type") == "object" and target["properties"]:
            if (title := self._names[name]) not in self._definitions:
                self._definitions[title] = None
                self._definitions[title] = self._members(self._source["$defs"][name])
            note = {"description": node["description"]} if "description" in node else {}
            return {"$ref": f"#/$defs/{title}"} | note
        if name in self._inlining:  # only objects can refer to themselves
            return self._as_text(node)
        self._inlining.add(name)
        lowered = self._lower(target)
        self._inlining.remove(name)
        return lowered

    def _union(self, node: JSONObject) -> JSONObject:
        if (present := without_null(node)) is not node:  # a null branch makes the model run on
            return self._lower(present)
        branches = [self._lower(branch) for branch in node["anyOf"]]
        if any(_AS_TEXT in branch or "anyOf" in branch for branch in branches):
            return self._as_text(node)
        return _noted(node, {"anyOf": branches})

    def _members(self, node: JSONObject) -> JSONObject:
        members = node["properties"]
        nullable = [
            n for n in node["required"] if without_null(members.get(n, {})) is not members.get(n)
        ]
        lowered = {name: self._lower(member) for name, member in members.items()}
        required = [name for name in node["required"] if name not in nullable]
        return _noted(node, closed_object(lowered, required) | {_NULL_IF_ABSENT: nullable})

    def _as_text(self, node: JSONObject) -> JSONObject:
        bare = {key: value for key, value in node.items() if key != "$defs"}
        return {"type": "string", "description": f"JSON text: {outline(bare)}", _AS_TEXT: True}

    def _restore(self, value: JSON, node: JSONObject) -> JSON:
        node = dereference(node, self.shape)
        if "anyOf" in node:
            branches = [dereference(branch, self.shape) for branch in node["anyOf"]]
            alike = [b for b in branches if b["type"] == _JSON_TYPES.get(type(value))]
            keys = value.keys() if isinstance(value, dict) else set()
            node = max(alike, key=lambda b: len(keys & b.get("properties", {}).keys()), default={})
        if _AS_TEXT in node and isinstance(value, str):
            with suppress(ValueError):
                return loads(value, last_key_wins=True)
        if isinstance(value, list) and "items" in node:
            return [self._restore(item, node["items"]) for item in value]
        if isinstance(value, dict) and "properties" in node:
            members = node["properties"]
            given = {
                name: self._restore(member, members.get(name, {}))
                for name, member in value.items()
                if member is not None  # an optional that the model left empty
            }
            return dict.fromkeys(node.get(_NULL_IF_ABSENT, ())) | given
        return value


def _is_open(node: JSONObject) -> bool:
    return node["additionalProperties"] is not False or "patternProperties" in node


def _bounds(node: JSONObject) -> JSONObject:
    """Inclusive, finite and in order: anything else traps in Swift."""
    bounds = {key: node[key] for key in _KEPT if key in node}
    is_whole = node["type"] == "integer"
    for key, strict, step, rounded, tighter in (
        ("minimum", "exclusiveMinimum", 1, math.ceil, max),
        ("maximum", "exclusiveMaximum", -1, math.floor, min),
    ):
        limits = [bounds[key]] if key in bounds else []
        if strict in node:
            limits.append(node[strict] + step * (is_whole and node[strict] % 1 == 0))
        if limits:
            bounds[key] = rounded(tighter(limits)) if is_whole else tighter(limits)
    bounds = {key: value for key, value in bounds.items() if abs(value) < _LARGEST_BOUND}
    return {} if bounds.get("minimum", -math.inf) > bounds.get("maximum", math.inf) else bounds


def _noted(node: JSONObject, lowered: JSONObject) -> JSONObject:
    """The description, and in it the limits that the decoder does not keep."""
    unkept = {key: value for key, value in node.items() if key not in lowered}
    notes = [*filter(None, [node.get("description")]), *limits_in_words(unkept)]
    return lowered | ({"description": "; ".join(notes)} if notes else {})


def _unmarked(node: JSON, *, is_names: bool = False) -> JSON:
    if isinstance(node, list):
        return [*map(_unmarked, node)]
    if not isinstance(node, dict):
        return node
    return {
        key: _unmarked(value, is_names=not is_names and key in ("properties", "$defs"))
        for key, value in node.items()
        if is_names or key not in (_AS_TEXT, _NULL_IF_ABSENT)
    }
