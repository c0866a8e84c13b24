"""Whether a model's calls pass a case of the Berkeley Function Calling Leaderboard."""

import re

TYPES = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "array": list,
    "object": dict,
}


def passes(case, calls):
    """Calls may come in any order: each answer takes the first unused call that matches it."""
    if len(calls) != len(case["answers"]):
        return False
    schemas = {tool["function"]["name"]: tool["function"]["parameters"] for tool in case["tools"]}
    unused = list(calls)
    for answer in case["answers"]:
        ((name, accepted),) = answer.items()
        for call in unused:
            if call.name == name and _arguments_match(call.arguments, accepted, schemas[name]):
                unused.remove(call)
                break
        else:
            return False
    return True


def _arguments_match(arguments, accepted, schema):
    properties = schema.get("properties", {})
    needed = {*schema.get("required", ()), *(k for k, v in accepted.items() if "" not in v)}
    return needed <= arguments.keys() <= properties.keys() & accepted.keys() and all(
        _value_matches(value, accepted[name], properties[name]) for name, value in arguments.items()
    )


def _value_matches(value, accepted, schema):
    declared = TYPES[schema.get("type", "string")]
    if declared is float and type(value) is int:
        value = float(value)
    if (example := _example_type(accepted)) not in (None, declared):
        return type(value) in (declared, example) and value in accepted
    if type(value) is not declared:
        return False
    if declared is list:
        item_type = TYPES[schema.get("items", {}).get("type", "string")]
        return any(_list_matches(value, option, item_type, "" in accepted) for option in accepted)
    if declared is dict:
        return any(_dict_matches(value, option) for option in accepted)
    return _normal(value) in map(_normal, accepted)


def _list_matches(value, option, item_type, is_optional):
    option = [] if option == "" else option
    if not isinstance(option, list) or len(value) != len(option):
        return False
    if not is_optional and any(type(v) not in (item_type, _example_type(option)) for v in value):
        return False
    if item_type is dict:
        return all(map(_dict_matches, value, option))
    return [*map(_normal, value)] == [*map(_normal, option)]


def _dict_matches(value, option):
    return (
        isinstance(value, dict)
        and isinstance(option, dict)
        and all(key in value or "" in accepted for key, accepted in option.items())
        and all(
            _normal(member) in map(_normal, option.get(key, ())) for key, member in value.items()
        )
    )


def _example_type(accepted):
    return next((type(value) for value in accepted if value != ""), None)


def _normal(value):
    if not isinstance(value, str):
        return value
    return re.sub(r"[ ,./\-_*^]", "", value).lower().replace("'", '"')
