"""What Apple's decoder is known to refuse in a schema or a transcript. Each check asserts."""

import json
import math

OBJECT_KEYS = {"title", "type", "properties", "required", "additionalProperties", "x-order"}
KEYS = {
    "object": OBJECT_KEYS,
    "array": {"type", "items", "minItems", "maxItems"},
    "string": {"type", "enum", "title"},
    "integer": {"type", "minimum", "maximum"},
    "number": {"type", "minimum", "maximum"},
    "boolean": {"type"},
}


def check_schema(root):
    definitions, titles = root.get("$defs", {}), []

    def check(node, is_named):
        keys = node.keys() - {"description"} - ({"$defs"} if node is root else set())
        titles.extend([node["title"]] if "title" in node else [])
        if "$ref" in node:
            assert keys == {"$ref"}, f"{keys} beside a reference"
            assert node["$ref"] in ("#", *(f"#/$defs/{name}" for name in definitions))
            return
        if "anyOf" in node:
            assert keys == {"anyOf", "title"}, f"{keys} in a union"
            for branch in node["anyOf"]:
                check(branch, False)
            return
        assert isinstance(node.get("type"), str) and keys <= KEYS[node["type"]], f"bad node {node}"
        if node["type"] == "object":
            assert is_named, "a nested object must stand in $defs"
            assert keys == OBJECT_KEYS and node["additionalProperties"] is False
            assert sorted(node["x-order"]) == sorted(node["properties"])
            assert set(node["required"]) <= set(node["properties"])
            for member in node["properties"].values():
                check(member, False)
        elif node["type"] == "array":
            check(node["items"], False)
        elif node["type"] == "string":
            assert "enum" in node or "title" not in node, "a titled string needs an enum"
            assert all(isinstance(value, str) for value in node.get("enum", ()))
        low, high = node.get("minimum", -math.inf), node.get("maximum", math.inf)
        assert low <= high and all(abs(node.get(k, 0)) < 2**63 for k in ("minimum", "maximum"))

    assert root.get("type") == "object" or "anyOf" in root, "the root must be wrapped"
    check(root, True)
    for name, definition in definitions.items():
        assert definition.get("title") == name, f"{name} is not its definition's title"
        check(definition, True)
    assert len(titles) == len(set(titles)), f"titles repeat: {titles}"


def check_transcript(document):
    assert document["type"] == "FoundationModels.Transcript"
    assert document["version"] in (1, "1.1")
    open_calls = set()
    for index, entry in enumerate(document["transcript"]["entries"]):
        assert isinstance(entry["id"], str)
        assert entry["role"] in ("user", "response", "tool", *["instructions"] * (index == 0))
        assert ("toolCalls" in entry) != ("contents" in entry)
        assert entry["role"] != "user" or "options" in entry
        for tool in entry.get("tools", ()):
            check_schema(tool["function"]["parameters"])
        for call in entry.get("toolCalls", ()):
            assert isinstance(json.loads(call["arguments"]), dict)
            open_calls.add(call["id"])
        if entry["role"] == "tool":
            assert entry["id"] == entry["toolCallID"] and entry["toolName"]
            open_calls.remove(entry["id"])
        for segment in entry.get("contents", ()):
            assert isinstance(segment["id"], str) and "\0" not in segment.get("text", "")
            if segment["type"] == "attachment":
                assert document["version"] == "1.1"
                assert segment["attachment"]["data"].startswith("data:image/jpeg;base64,")
            else:
                assert segment["type"] in segment
    assert not open_calls, "a call has no result"
