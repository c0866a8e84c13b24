"""`oam schema convert` and `oam tools validate`."""

import json

from support.command import tool

ORDER = {
    "type": "object",
    "properties": {
        "note": {"type": ["string", "null"], "description": "Anything else."},
        "sku": {"type": "string", "pattern": "^[A-Z]{3}$"},
        "ship_to": {"type": "object", "properties": {"city": {"type": "string"}}},
        "tags": {"type": "array", "items": {"enum": [1, 5]}, "uniqueItems": True},
    },
    "required": ["sku", "note"],
    "x-order": ["sku"],
}


def test_convert_gives_the_generation_schema_and_true_warnings(oam):
    result = oam(
        "schema", "convert", "-", "--json", "--name", "Order", stdin=json.dumps(ORDER)
    ).json
    assert result["warnings"] == [
        "#/properties/tags: 'uniqueItems' is not enforced while the model writes"
    ]
    assert result["generationSchema"] == {
        "title": "Order",
        "type": "object",
        "properties": {
            "sku": {"type": "string", "pattern": "^[A-Z]{3}$"},
            "note": {"type": "string", "description": "Anything else."},
            "ship_to": {"$ref": "#/$defs/OrderShipTo"},
            "tags": {
                "type": "array",
                "items": {"type": "integer", "enum": [1, 5]},
                "description": 'Must meet {"uniqueItems": true}',
            },
        },
        "required": ["sku"],
        "additionalProperties": False,
        "x-order": ["sku", "note", "ship_to", "tags"],
        "$defs": {
            "OrderShipTo": {
                "title": "OrderShipTo",
                "type": "object",
                "properties": {"city": {"type": "string"}},
                "required": [],
                "additionalProperties": False,
                "x-order": ["city"],
            }
        },
    }


def test_convert_keeps_warnings_off_stdout_and_is_stable(oam):
    first = oam("schema", "convert", oam.write("order.json", ORDER))
    assert first.json["title"] == "Response"
    assert "Warning: #/properties/tags" in first.stderr
    assert oam("schema", "convert", "-", stdin=first.stdout).json == first.json


def test_validate_says_how_each_tool_runs(oam):
    script = oam.write("bin/lamp.sh", "#!/bin/sh\n")
    script.chmod(0o700)
    inside = {"name": "door", "x-oam": {"owner": "me"}}
    oam.write(
        "bin/tools.json", {"tools": [tool("light_lamp", ["./lamp.sh", "-q"], cwd="."), inside]}
    )
    result = oam("tools", "validate", "bin/tools.json", "--json").json
    lamp, door = result["tools"]
    assert (lamp["execution"], lamp["command"]) == ("command", [str(script), "-q"])
    assert (lamp["cwd"], lamp["timeoutSeconds"]) == (str(script.parent), 30)
    assert lamp["generationSchema"]["title"] == "LightLampArguments"
    assert door["execution"] == "external"
    assert result["warnings"] == [f"door: {warning}" for warning in door["warnings"]]
    assert [warning.split()[0] for warning in door["warnings"]] == ["no", "unknown"]
    text = oam("tools", "validate", "bin/tools.json").stdout
    assert "light_lamp: command" in text
    assert "door: external" in text


def test_validate_warns_of_many_tools_and_refuses_bad_ones(oam):
    many = json.dumps([tool(f"t{index}") for index in range(6)])
    assert "6 tools" in oam("tools", "validate", "-", stdin=many).stdout
    run = oam("tools", "validate", "-", stdin="[{}]")
    assert run.exit_code == 2
    assert run.stderr.startswith("Error: standard input: $[0]")
