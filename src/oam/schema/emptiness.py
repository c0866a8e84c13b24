"""Whether shapes, or what two of them have in common, hold no value at all."""

from itertools import combinations

from oam.core.json import JSONObject
from oam.schema.shape import definition_name, dereference

_NUMERIC = {"number", "integer"}


def must_nest_for_ever(shape: JSONObject) -> bool:
    definitions, finite = shape.get("$defs", {}), set[str]()

    def can_end(node: JSONObject) -> bool:
        if "$ref" in node:
            return definition_name(node) in finite
        if "anyOf" in node:
            return any(map(can_end, node["anyOf"]))
        if "items" in node:
            return all(
                map(
                    can_end,
                    [*node.get("prefixItems", ()), node["items"]][: node.get("minItems", 0)],
                )
            )
        needed = (node["properties"][name] for name in node.get("required", ()))
        return node.get("enum") != [] and all(map(can_end, needed))

    while more := {name for name in definitions.keys() - finite if can_end(definitions[name])}:
        finite |= more
    return not can_end(shape)


def are_exclusive(branches: list[JSONObject], root: JSONObject) -> bool:
    """Whether a type, a listed value or a tag plainly tells every branch from every other."""
    nodes = [dereference(branch, root) for branch in branches]
    return all(_differ(*pair) or _tags_differ(*pair, root) for pair in combinations(nodes, 2))


def _differ(first: JSONObject, second: JSONObject) -> bool:
    if "enum" in first and "enum" in second:
        return not any(value in second["enum"] for value in first["enum"])
    kinds = {first.get("type"), second.get("type")}
    return len(kinds) == 2 and None not in kinds and kinds != _NUMERIC


def _tags_differ(first: JSONObject, second: JSONObject, root: JSONObject) -> bool:
    return any(
        _differ(*(dereference(node["properties"][name], root) for node in (first, second)))
        for name in first.get("required", ())
        if name in second.get("required", ())
    )
