"""Mistakes that leave a schema valid, since JSON Schema passes over keywords it does not know."""

from collections.abc import Iterator

from oam.core.errors import BadValue
from oam.core.json import JSON, JSONObject, Place, spaced
from oam.core.spelling import likely_meant
from oam.schema.references import REFERENCE_KEYWORDS, Path, References

_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_NUMBER = (int, float)
_SCHEMA = (dict, bool)
_MAPS = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_LISTS = ("allOf", "anyOf", "oneOf", "prefixItems")
_SINGLE = (
    *("additionalProperties", "unevaluatedProperties", "propertyNames", "additionalItems"),
    *("unevaluatedItems", "contains", "not", "if", "then", "else"),
)
_RULES: dict[str, type | tuple[type, ...]] = {
    **dict.fromkeys(("properties", "patternProperties", "dependentSchemas"), dict),
    **dict.fromkeys(("dependencies", "dependentRequired"), dict),
    **dict.fromkeys((*_LISTS, "required", "enum"), list),
    **dict.fromkeys(_SINGLE, _SCHEMA),
    **dict.fromkeys(("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"), _NUMBER),
    **dict.fromkeys(("minLength", "maxLength", "minItems", "maxItems", "multipleOf"), _NUMBER),
    **dict.fromkeys(("minProperties", "maxProperties", "minContains", "maxContains"), _NUMBER),
    **dict.fromkeys(("pattern", "format", *REFERENCE_KEYWORDS), str),
    "type": (str, list),
    "items": (dict, list),
    "uniqueItems": bool,
    "const": object,
}
"""The keywords that constrain a value, and what each one holds."""
_OTHERS = frozenset(
    [
        *("title", "description", "default", "examples", "example", "deprecated", "readOnly"),
        *("writeOnly", "contentEncoding", "contentMediaType", "contentSchema", "definitions", "id"),
        *("$schema", "$id", "$defs", "$comment", "$anchor", "$dynamicAnchor", "$recursiveAnchor"),
        *("$vocabulary", "nullable"),
    ]
)
_WRAPPERS = ("schema", "json_schema", "parameters", "input_schema")
_JOINS = ("allOf", "anyOf", "oneOf")


def slips(document: JSON, references: References, place: Place) -> Iterator[BadValue]:
    nodes = dict(_subschemas(document, ()))
    for path, node in nodes.items():
        yield from _misspelt(node, place.at(*path))
        yield from _outside_properties(node, place.at(*path), is_root=not path)
    grounded: set[Path] = set()
    for path, node in nodes.items():
        if "$ref" in node and not _reaches_a_schema(node, path, references, grounded):
            yield place.at(*path, "$ref").error("it leads in a circle, and never to a schema")


def _subschemas(node: JSON, path: Path) -> Iterator[tuple[Path, JSONObject]]:
    if not isinstance(node, dict):
        return
    yield path, node
    for keyword, value in node.items():
        if keyword in _MAPS and isinstance(value, dict):
            for name, member in value.items():
                yield from _subschemas(member, (*path, keyword, name))
        elif keyword in (*_LISTS, "items") and isinstance(value, list):
            for index, member in enumerate(value):
                yield from _subschemas(member, (*path, keyword, index))
        elif keyword in (*_SINGLE, "items"):
            yield from _subschemas(value, (*path, keyword))


def _unknown(node: JSONObject) -> JSONObject:
    """An underscore is how people switch a keyword off."""
    return {
        key: value
        for key, value in node.items()
        if key not in _RULES and key not in _OTHERS and not key.startswith(("x-", "_"))
    }


def _misspelt(node: JSONObject, place: Place) -> Iterator[BadValue]:
    for key, value in _unknown(node).items():
        meant = likely_meant(key, _RULES)
        if meant and meant not in node and isinstance(value, _RULES[meant]):
            yield place.at(key).error(
                f'this is no keyword; did you mean "{meant}"? Start a key of your own with "x-"'
            )


def _outside_properties(node: JSONObject, place: Place, *, is_root: bool) -> Iterator[BadValue]:
    """`{"name": "string"}` lets every value pass, and so does a schema inside a wrapper."""
    if any(keyword in _RULES and keyword != "type" for keyword in node.keys() - {"required"}):
        return
    if node.get("type", "object") != "object":
        return
    unknown = _unknown(node)
    for key in _WRAPPERS:
        if is_root and isinstance(unknown.get(key), dict):
            yield place.at(key).error("the schema must be the whole value, not inside this key")
    for key, value in unknown.items():
        is_a_schema = isinstance(value, dict) and value.get("type") in _TYPES
        if is_a_schema or value in _TYPES or (is_root and "type" not in node):
            rules = {"type": value if value in _TYPES else "…"}
            example = spaced({"type": "object", "properties": {key: rules}})
            yield place.at(key).error(f"this is no keyword; for a member, write {example}")


def _reaches_a_schema(
    start: JSON, start_path: Path, references: References, grounded: set[Path]
) -> bool:
    """`grounded` gathers the nodes that are known to, so that a chain is followed only once."""
    waiting, came_from = [(start, start_path)], dict[Path, Path | None]({start_path: None})
    while waiting:
        node, path = waiting.pop()
        following = _only_leads_to(node, path, references)
        if not following or path in grounded:
            step: Path | None = path
            while step is not None:
                grounded.add(step)
                step = came_from[step]
            return True
        for member, member_path in following:
            if member_path not in came_from:
                came_from[member_path] = path
                waiting.append((member, member_path))
    return False


def _only_leads_to(node: JSON, path: Path, references: References) -> list[tuple[JSON, Path]]:
    """Empty for a node that says something itself, as `{}` does."""
    if not isinstance(node, dict) or node.keys() & _RULES.keys() - {*_JOINS, *REFERENCE_KEYWORDS}:
        return []
    joined = [
        (member, (*path, keyword, index))
        for keyword in _JOINS
        for index, member in enumerate(node.get(keyword, ()))
    ]
    return [*filter(None, [references.target(path)]), *joined]
