"""A shape in the dialect of Apple's `GenerationSchema`, as transcripts and reports show it."""

import re

from oam.core.json import JSONObject
from oam.schema.shape import NOTES, definition_name


def generation_schema(shape: JSONObject, name: str) -> JSONObject:
    """`name` is the title of a root that has none."""
    title = shape.get("title") or name
    dialect = _Dialect(shape.get("$defs", {}), title)
    body = {key: value for key, value in shape.items() if key != "$defs"}
    root = dialect.convert(body, title)
    return root | ({"$defs": dialect.definitions} if dialect.definitions else {})


def type_name(words: str) -> str:
    """`light_lamp` becomes `LightLamp`."""
    return "".join(word[0].upper() + word[1:] for word in re.findall("[A-Za-z0-9]+", words))


class _Dialect:
    def __init__(self, definitions: JSONObject, root_title: str) -> None:
        self._titles = {root_title, *definitions}
        self.definitions: JSONObject = dict.fromkeys(definitions)
        for name, shape in definitions.items():
            self.definitions[name] = self.convert(shape, name)

    def convert(self, node: JSONObject, title: str) -> JSONObject:
        converted = {key: value for key, value in node.items() if key != "title"}
        if "anyOf" in node:
            branches = [self._nested(branch, f"{title}Choice") for branch in node["anyOf"]]
            return {"title": title} | converted | {"anyOf": branches}
        if "items" in node:
            converted["items"] = self._nested(node["items"], f"{title}Item")
        if "prefixItems" in node:
            converted["prefixItems"] = [
                self._nested(n, f"{title}Item") for n in node["prefixItems"]
            ]
        if "properties" not in node:
            return converted
        present = {name: without_null(member) for name, member in node["properties"].items()}
        converted["properties"] = {
            name: self._nested(member, title + type_name(name)) for name, member in present.items()
        }
        converted["required"] = [n for n in node["required"] if present[n] is node["properties"][n]]
        if others := node["additionalProperties"]:
            converted["additionalProperties"] = self._nested(others, f"{title}Value")
        return {"title": title} | converted | {"x-order": [*present]}

    def _nested(self, node: JSONObject, title: str) -> JSONObject:
        """Objects below the root stand in `$defs`, under their titles."""
        if "$ref" in node:
            assert definition_name(node) in self.definitions
            return {key: value for key, value in node.items() if key != "title"}
        if "properties" not in node:
            return self.convert(node, self._unused(title) if "anyOf" in node else title)
        title = self._unused(type_name(node.get("title", "")) or type_name(title) or "Item")
        self.definitions[title] = None
        self.definitions[title] = self.convert(node, title)
        description = {"description": node["description"]} if "description" in node else {}
        return {"$ref": f"#/$defs/{title}"} | description

    def _unused(self, title: str) -> str:
        while title in self._titles:
            title = f"{title}_{len(self._titles)}"
        self._titles.add(title)
        return title


def without_null(node: JSONObject) -> JSONObject:
    """The dialect has no null: a property that may be null is one that may be left out."""
    branches = [branch for branch in node.get("anyOf", ()) if branch.get("type") != "null"]
    if not branches or len(branches) == len(node["anyOf"]):
        return node
    notes = {key: node[key] for key in NOTES if node.get(key) is not None}
    return (branches[0] if len(branches) == 1 else {"anyOf": branches}) | notes
