"""Rewrites any JSON Schema as a shape.

Objects that list properties are closed. What a shape cannot say is left out with a warning, which
is safe because values are always validated against the original.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from oam.core.json import JSON, JSONObject, Place, dumps, spaced
from oam.schema.emptiness import are_exclusive, must_nest_for_ever
from oam.schema.limits import FORMATS, decoder_objection, tightest
from oam.schema.references import REFERENCE_KEYWORDS, Path, References, pointer
from oam.schema.shape import DEFS, NOTES, dereference, type_of

MAX_NODES = 200_000
_CONDITIONS = ("if", "dependencies", "dependentRequired", "dependentSchemas")
_TYPE_KEYWORDS = {
    "object": (
        *("properties", "required", "additionalProperties", "patternProperties"),
        *("propertyNames", "minProperties", "maxProperties"),
    ),
    "array": ("items", "prefixItems", "minItems", "maxItems", "uniqueItems", "contains"),
    "string": ("pattern", "format", "minLength", "maxLength"),
    "number": ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
}
_CONSTRAINTS = {
    *("type", "enum", "const", "anyOf", "oneOf", "not", *_CONDITIONS),
    *("unevaluatedProperties", "unevaluatedItems"),
    *(keyword for keywords in _TYPE_KEYWORDS.values() for keyword in keywords),
}


class _Part(NamedTuple):
    """One of the schemas that a value must satisfy together."""

    schema: JSON
    path: Path
    settled: frozenset[str] = frozenset()
    """Its `anyOf` or `oneOf` keywords for which a branch has been chosen."""

    def child(self, *steps: str | int) -> _Part:
        node = self.schema
        for step in steps:
            node = node[step]
        return _Part(node, self.path + steps)


class Shaper:
    """Builds one document's shape. `None` stands for a shape that nothing satisfies."""

    def __init__(
        self,
        references: References,
        place: Place,
        passing: Callable[[JSONObject, list[JSON]], list[JSON]],
    ) -> None:
        self.warnings: dict[str, None] = {}
        self._references = references
        self._place = place
        self._passing = passing  # those of some values that satisfy a plain schema
        self._names: dict[object, str] = {}
        self._definitions: dict[str, JSONObject | None] = {}
        self._open: set[object] = set()
        self._unenforced: dict[Path, JSONObject] = {}
        self._nodes = 0
        self._dead_end = place.error("no value can satisfy this schema")

    def build(self, document: JSON) -> JSONObject:
        root = self._shape([_Part(document, ())])
        if root is None:
            raise self._dead_end
        definitions = {
            name: {"enum": []} if shape is None else shape
            for name, shape in self._definitions.items()
        }
        root = dereference(root, {"$defs": definitions})
        text = dumps([root, definitions])
        used = {name: shape for name, shape in definitions.items() if f'{DEFS}{name}"' in text}
        root |= {"$defs": used} if used else {}
        if must_nest_for_ever(root):
            raise self._place.error("no value can satisfy this schema: it must nest without end")
        return root

    def _shape(self, given: Sequence[_Part]) -> JSONObject | None:
        self._nodes += len(given) or 1
        if self._nodes > MAX_NODES:
            raise self._place.error(f"the schema expands to more than {MAX_NODES:,} nodes")
        flat, referred = self._flatten(given)
        if any(part.schema is False for part in flat):
            return None
        flat = [part for part in flat if part.schema is not True]
        parts = [part for part in flat if not _CONSTRAINTS.isdisjoint(part.schema)]

        key = tuple((part.path, part.settled) for part in parts)
        if key in self._open:
            self._name(key, parts, referred)
        elif key not in self._names:
            self._open.add(key)
            shape = self._combine(parts)
            self._open.remove(key)
            if shape is None and key not in self._names:
                return None
            if key not in self._names and not (referred and _is_compound(shape or {})):
                return (shape or {}) | self._notes(flat)
            own = self._notes(parts)
            self._definitions[self._name(key, parts, referred)] = shape and shape | own
        name = self._names[key]
        if self._definitions.get(name, {}) is None:
            return None
        own, notes = self._notes(parts), self._notes(flat)
        return {"$ref": DEFS + name} | {k: v for k, v in notes.items() if own.get(k, ...) != v}

    def _flatten(self, given: Sequence[_Part]) -> tuple[list[_Part], Path | None]:
        """Follow `$ref` and `allOf`. Also returns the first path that a reference led to."""
        flat: dict[Path, _Part] = {}
        referred = None
        known = {part.path: part for part in given}
        waiting = list(reversed(given))
        while waiting:
            part = waiting.pop()
            part = known.get(part.path, part)  # reached again, it keeps the branches chosen for it
            if part.path in flat:
                continue
            flat[part.path] = part
            if isinstance(part.schema, bool):
                continue
            count = len(part.schema.get("allOf", ()))
            waiting += [part.child("allOf", index) for index in reversed(range(count))]
            is_reference = any(keyword in part.schema for keyword in REFERENCE_KEYWORDS)
            if is_reference and (target := self._references.target(part.path)):
                waiting.append(_Part(*target))
                referred = target[1] if referred is None else referred
        return list(flat.values()), referred

    def _name(self, key: object, parts: list[_Part], referred: Path | None) -> str:
        if key not in self._names:
            wanted = referred[-1] if referred else self._notes(parts).get("title", "Item")
            name = stem = re.sub(r"\W", "", str(wanted), flags=re.ASCII) or "Item"
            if name in self._definitions:
                name = f"{stem}_{len(self._definitions)}"
            self._names[key] = name
            self._definitions[name] = {}
        return self._names[key]

    def _combine(self, parts: list[_Part]) -> JSONObject | None:
        for index, part in enumerate(parts):
            for keyword in ("anyOf", "oneOf"):
                if keyword in part.schema and keyword not in part.settled:
                    return self._branches(parts, index, keyword)
        if any(part.schema.get("not") in ({}, True) for part in parts):
            return None
        self._warn_of(parts, "not", *_CONDITIONS)
        if any("enum" in part.schema or "const" in part.schema for part in parts):
            return self._enumeration(parts)
        kinds = _types(parts)
        if kinds is None:
            return {}
        if not kinds:
            self._note_dead_end(parts, "its types exclude each other")
        return _union([self._typed(kind, parts) for kind in kinds])

    def _branches(self, parts: list[_Part], index: int, keyword: str) -> JSONObject | None:
        chooser = parts[index]
        common = [*parts]
        common[index] = chooser._replace(settled=chooser.settled | {keyword})
        # The union as a whole carries the common notes; a branch keeps only its own.
        shared = self._notes(common)
        shapes = []
        for branch in range(len(chooser.schema[keyword])):
            shape = self._shape([*common, chooser.child(keyword, branch)])
            own = self._notes([chooser.child(keyword, branch)])
            if shape is not None:
                shapes.append({k: v for k, v in shape.items() if k not in shared} | own)
        if keyword == "oneOf" and not are_exclusive(shapes, {"$defs": self._definitions}):
            self._warn(chooser, keyword)
        return _union(shapes)

    def _enumeration(self, parts: list[_Part]) -> JSONObject | None:
        first = next(p.schema for p in parts if "enum" in p.schema or "const" in p.schema)
        listed = [first["const"]] if "const" in first else first["enum"]
        plain = {"type", "enum", "const", *_TYPE_KEYWORDS["string"], *_TYPE_KEYWORDS["number"]}
        nested = (*_TYPE_KEYWORDS["object"], *_TYPE_KEYWORDS["array"], "additionalItems")
        rules = [{k: v for k, v in part.schema.items() if k in plain} for part in parts]
        for part in parts if any(isinstance(value, dict | list) for value in listed) else ():
            inner = {key: part.schema[key] for key in nested if key in part.schema}
            if any(f'"{keyword}"' in dumps(inner) for keyword in REFERENCE_KEYWORDS):
                self._warn_of([part], *nested)  # apart from their document, they lead nowhere
            else:
                rules.append(inner)
        values = self._passing({"allOf": rules}, listed)
        if not values:
            self._note_dead_end(parts, "none of its listed values meets its other rules")
            return None
        kinds = {type_of(value) for value in values}
        return ({"type": kinds.pop()} if len(kinds) == 1 else {}) | {"enum": values}

    def _typed(self, kind: str, parts: list[_Part]) -> JSONObject | None:
        bounds = tightest(kind, (part.schema for part in parts))
        if bounds is None:
            self._note_dead_end(parts, "its minimum is above its maximum")
            return None
        shape: JSONObject | None = {"type": kind}
        if kind == "object":
            shape = self._object(parts)
        elif kind == "array":
            shape = self._array(parts, bounds)
            bounds = {}
        elif kind == "string":
            bounds = self._first(parts, "pattern") | self._format(parts) | bounds
        elif kind in ("number", "integer"):
            bounds |= self._first(parts, "multipleOf")
        return shape and self._limited(shape, bounds, parts)

    def _limited(
        self, shape: JSONObject, limits: JSONObject, parts: list[_Part]
    ) -> JSONObject | None:
        """Add those of `limits` that the decoder can hold."""
        trial = {key: value for key, value in shape.items() if key != "properties"}
        if "properties" in shape:
            trial["properties"] = {name: {} for name in shape["properties"]}
        for key in ("additionalProperties", "patternProperties"):
            if isinstance(trial.get(key), dict):
                del trial[key]
        for keyword, value in limits.items():
            objection = decoder_objection(trial | {keyword: value})
            if "Unsatisfiable" in objection:
                self._note_dead_end(parts, f"'{keyword}' cannot be met along with its other rules")
                return None
            if objection:
                self._warn(next((p for p in parts if keyword in p.schema), parts[0]), keyword)
            else:
                trial[keyword] = shape[keyword] = value
        return shape

    def _format(self, parts: list[_Part]) -> JSONObject:
        found = self._first(parts, "format")
        if found and found["format"] not in FORMATS:
            self._warn_of(parts, "format")
            return {}
        return found

    def _first(self, parts: list[_Part], keyword: str) -> JSONObject:
        """The first value of a keyword that cannot be combined with a second."""
        values = [part.schema[keyword] for part in parts if keyword in part.schema]
        if any(value != values[0] for value in values):
            self._warn_of(parts, keyword)
        return {keyword: values[0]} if values else {}

    def _array(self, parts: list[_Part], bounds: JSONObject) -> JSONObject | None:
        self._warn_of(parts, "uniqueItems", "contains")
        layouts = []  # for each part: its keyword for leading items, and for the rest
        for part in parts:
            is_old_tuple = isinstance(part.schema.get("items"), list)
            leading = "items" if is_old_tuple else "prefixItems"
            rests = ("additionalItems",) if is_old_tuple else ("items", "unevaluatedItems")
            layouts.append((part, leading, next((k for k in rests if k in part.schema), None)))

        def item(index: int) -> JSONObject | None:
            return self._shape(
                [
                    part.child(leading, index) if is_leading else part.child(str(rest))
                    for part, leading, rest in layouts
                    if (is_leading := index < len(part.schema.get(leading, ()))) or rest
                ]
            )

        count = max((len(part.schema.get(key, ())) for part, key, _ in layouts), default=0)
        items = [item(index) for index in range(count + 1)]
        if None in items:
            count = items.index(None)
            bounds = bounds | {"maxItems": min(count, bounds.get("maxItems", count))}
            if bounds.get("minItems", 0) > count:
                return None
        leading_items = {"prefixItems": items[:count]} if count else {}
        return {"type": "array"} | leading_items | {"items": items[count] or {}} | bounds

    def _object(self, parts: list[_Part]) -> JSONObject | None:
        required = dict.fromkeys(name for p in parts for name in p.schema.get("required", ()))
        declared = dict.fromkeys(name for p in parts for name in p.schema.get("properties", ()))
        order = [
            name
            for part in parts
            if isinstance(part.schema.get("x-order"), list)
            for name in part.schema["x-order"]
            if isinstance(name, str) and name in declared
        ]
        keys = self._shape([p.child("propertyNames") for p in parts if "propertyNames" in p.schema])
        listed = [name for name in (keys or {}).get("enum", ()) if isinstance(name, str)]
        properties = {}
        for name in dict.fromkeys([*order, *declared, *required, *listed]):
            shape = self._shape([rule for part in parts for rule in self._rules_for(name, part)])
            if shape is not None:
                properties[name] = shape
            elif name in required:
                if name not in declared:
                    self._note_dead_end(parts, f"'required' names {name!r}; add it to 'properties'")
                return None
            elif part := next((p for p in parts if p.schema.get("properties", {}).get(name)), None):
                where = pointer(part.child("properties", name).path)
                self.warnings[f"{where}: no value can satisfy it, so it is always left out"] = None
        shape = {"type": "object", "properties": properties, "required": [*required]}
        if listed or keys is None:
            return shape | {"additionalProperties": False}
        return shape | self._other_members(parts, keys, has_names=bool(declared))

    def _rules_for(self, name: str, part: _Part) -> list[_Part]:
        rules = (
            [part.child("properties", name)] if name in part.schema.get("properties", ()) else []
        )
        rules += [
            part.child("patternProperties", pattern)
            for pattern in part.schema.get("patternProperties", ())
            if self._passing({"pattern": pattern}, [name])
        ]
        if not rules and "additionalProperties" in part.schema:
            return [part.child("additionalProperties")]
        return rules

    def _other_members(
        self, parts: list[_Part], keys: JSONObject, *, has_names: bool
    ) -> JSONObject:
        """What the shape says of members that `properties` does not name."""
        rules = [
            part.child(keyword)
            for part in parts
            for keyword in ("additionalProperties", "unevaluatedProperties")
            if keyword in part.schema
        ]
        patterns = {
            pattern: shape
            for part in parts
            for pattern in part.schema.get("patternProperties", ())
            if (shape := self._shape([part.child("patternProperties", pattern)])) is not None
        }
        may_need_more = any(k in p.schema for p in parts for k in (*_CONDITIONS, "minProperties"))
        is_open = rules or may_need_more or not (has_names or patterns)
        others = self._shape(rules) if is_open else None
        if set(keys) - {"type", *NOTES}:
            if set(keys) - {"type", *NOTES} == {"pattern"} and others is not None and not patterns:
                patterns, others = {keys["pattern"]: others}, None
            else:
                self._warn_of(parts, "propertyNames")
        if patterns and decoder_objection({"patternProperties": {key: {} for key in patterns}}):
            self._warn_of(parts, "patternProperties", "propertyNames")
            patterns, others = {}, _union([*patterns.values(), others])
        return ({"patternProperties": patterns} if patterns else {}) | {
            "additionalProperties": False if others is None else others
        }

    def _notes(self, parts: Sequence[_Part]) -> JSONObject:
        """The outermost title, description and default. Unenforced rules are told to the model."""
        schemas = [part.schema for part in reversed(parts) if isinstance(part.schema, dict)]
        notes = {key: schema[key] for schema in schemas for key in NOTES if key in schema}
        notes = {k: v for k, v in notes.items() if k == "default" or isinstance(v, str)}
        if rules := {
            k: v for part in parts for k, v in self._unenforced.get(part.path, {}).items()
        }:
            notes["description"] = (
                f"{notes.get('description', '')} Must meet {spaced(rules)}".strip()
            )
        return notes

    def _warn_of(self, parts: list[_Part], *keywords: str) -> None:
        for part in parts:
            for keyword in keywords:
                if part.schema.get(keyword, False) is not False:
                    self._warn(part, keyword)

    def _warn(self, part: _Part, keyword: str) -> None:
        told = [keyword, "then", "else"] if keyword == "if" else [keyword] * (keyword != "oneOf")
        self._unenforced.setdefault(part.path, {}).update(
            {k: part.schema[k] for k in told if k in part.schema}
        )
        where = pointer(part.path)
        self.warnings[f"{where}: '{keyword}' is not enforced while the model writes"] = None

    def _note_dead_end(self, parts: list[_Part], reason: str) -> None:
        place = self._place.at(*parts[0].path)
        self._dead_end = place.error(f"no value can satisfy this schema: {reason}")


def _types(parts: list[_Part]) -> list[str] | None:
    """The types that all parts allow, else the ones that their keywords suggest; None for any."""
    kinds: list[str] | None = None
    for part in parts:
        if stated := part.schema.get("type"):
            allowed = [stated] if isinstance(stated, str) else stated
            common = [kind for kind in (allowed if kinds is None else kinds) if kind in allowed]
            if kinds and "integer" not in common and {"number", "integer"} <= {*kinds, *allowed}:
                numeric = {"number", "integer"}
                common += ["integer"] if numeric & {*kinds} and numeric & {*allowed} else []
            kinds = common
    if kinds is not None:
        return kinds
    used = {keyword for part in parts for keyword in part.schema}
    return [kind for kind, keywords in _TYPE_KEYWORDS.items() if used & {*keywords}] or None


def _union(shapes: Sequence[JSONObject | None]) -> JSONObject | None:
    possible = [
        branch
        for shape in shapes
        if shape is not None
        for branch in (shape["anyOf"] if set(shape) == {"anyOf"} else [shape])
    ]
    if len(possible) > 1:
        return {"anyOf": possible}
    return possible[0] if possible else None


def _is_compound(shape: JSONObject) -> bool:
    return "anyOf" in shape or shape.get("type") in ("object", "array")
