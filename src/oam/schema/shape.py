"""*Shapes*: the plain subset of JSON Schema that prompts and grammars are made from.

Every node of a shape is one of `{}` (anything), `$ref` (to `#/$defs/…`), `enum`, `anyOf`, or a
single `type` with its limits. An object always has `properties`, `required` and
`additionalProperties`, and an array `items`. Any node may carry `NOTES`.
"""

from oam.core.json import JSON, JSONObject

NOTES = ("title", "description", "default")
ANY_OBJECT = {"type": "object"}
DEFS = "#/$defs/"


def dereference(node: JSONObject, root: JSONObject) -> JSONObject:
    """The node that a `$ref` names, with the notes that stand beside the reference."""
    if "$ref" not in node:
        return node
    target: JSONObject = root["$defs"][definition_name(node)] or {}
    return target | {key: node[key] for key in NOTES if key in node}


def alternatives(node: JSONObject, root: JSONObject) -> list[JSONObject]:
    """The forms that a value of `node` may take, none of them a reference or a union."""
    found, waiting, followed = [], [node], set()
    while waiting:
        node = waiting.pop(0)
        if "anyOf" in node:
            waiting[:0] = node["anyOf"]
        elif "$ref" not in node:
            found.append(node)
        elif node["$ref"] not in followed:
            followed.add(node["$ref"])
            waiting.insert(0, dereference(node, root))
    return found


def type_of(value: JSON) -> str:
    names = {str: "string", bool: "boolean", int: "integer", float: "number"}
    return (names | {list: "array", dict: "object"}).get(type(value), "null")


def definition_name(reference: JSONObject) -> str:
    return str(reference["$ref"]).removeprefix(DEFS)


def closed_object(properties: JSONObject, required: list[str] | None = None) -> JSONObject:
    """With these properties and no others. By default, all are required."""
    rules = {"required": [*properties] if required is None else required}
    return {"type": "object", "properties": properties} | rules | {"additionalProperties": False}
