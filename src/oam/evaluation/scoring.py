"""Judges a case. Calls follow the rules of the Berkeley Function Calling Leaderboard."""

import re
from collections import Counter
from collections.abc import Sequence

from oam.core.calls import ToolCall
from oam.core.json import JSON, JSONObject, spaced
from oam.evaluation.cases import Accepted, Case, parameters_of

_TYPES: dict[str, type] = {
    "string": str,
    "integer": int,
    "number": float,
    "boolean": bool,
    "array": list,
    "object": dict,
}
_MARKUP = re.compile(r'</?(tool_|function)|"name":\s*"[^"]*",\s*"(arguments|parameters)"')


def fault(case: Case, calls: Sequence[ToolCall], text: str) -> str | None:
    """Why the case is missed; None if it is right."""
    if case.answers is not None and (problem := _calls_fault(case, calls)):
        return problem
    for fact in case.facts:
        wordings = [fact] if isinstance(fact, str) else fact
        if not any(_states(text, wording) for wording in wordings):
            return f"the answer lacks {' or '.join(map(spaced, wordings))}"
    if (case.facts or case.is_whole_turn) and _MARKUP.search(text):
        return "the answer holds call markup"
    return None


def unasked_actions(case: Case, calls: Sequence[ToolCall]) -> list[str]:
    """The tools that change something, and were called more often than the case expects."""
    expected = Counter(name for answer in case.answers or () for name in answer)
    surplus = Counter(call.name for call in calls) - expected
    return [name for name in case.actions if name in surplus]


def matching_answers(case: Case, call: ToolCall) -> list[int]:
    """The indexes of the expected calls that this one would pass for."""
    schemas = parameters_of(case)
    return [
        index
        for index, answer in enumerate(case.answers or ())
        if call.name in answer
        and not _arguments_fault(call.arguments, answer[call.name], schemas[call.name])
    ]


def _states(text: str, fact: str) -> bool:
    """A number must stand alone: 4 is not in 14, nor in 4.5."""
    before = r"(?<!\d)(?<!\d[.,])" if fact[:1].isdigit() else ""
    if re.match(r"\d[:.]\d\d", fact):  # 7:45 is also 07:45
        before += "0?"
    after = r"(?!\d|[.,]\d*[1-9])" if fact[-1:].isdigit() else ""
    zeros = "0*" if re.search(r"\d\.\d+$", fact) else ""
    return bool(re.search(before + re.escape(fact) + zeros + after, text, re.IGNORECASE))


def _calls_fault(case: Case, calls: Sequence[ToolCall]) -> str | None:
    """Calls may come in any order: each answer takes the first unused call that matches it."""
    answers, schemas, unused = case.answers or [], parameters_of(case), list(calls)
    if len(calls) != len(answers):
        return f"{len(calls)} call(s) were made, and {len(answers)} expected"
    for answer in answers:
        ((name, accepted),) = answer.items()
        problems = {
            index: _arguments_fault(call.arguments, accepted, schemas[name])
            for index, call in enumerate(unused)
            if call.name == name
        }
        match = next((index for index, problem in problems.items() if not problem), None)
        if match is None:
            return f"{name}: {next(iter(problems.values()), 'it was not called')}"
        del unused[match]
    return None


def _arguments_fault(arguments: JSONObject, accepted: Accepted, schema: JSONObject) -> str | None:
    properties = schema.get("properties", {})
    for name in (*schema.get("required", ()), *(k for k, v in accepted.items() if "" not in v)):
        if name not in arguments:
            return f"{name} is missing"
    for name, value in arguments.items():
        if name not in properties or name not in accepted:
            return f"{name} was not expected"
        if not _value_matches(value, accepted[name], properties[name]):
            return f"{name} is {spaced(value)}, and not one of {spaced(accepted[name])}"
    return None


def _value_matches(value: JSON, accepted: list[JSON], schema: JSON) -> bool:
    declared = _declared_type(schema)
    if declared is float and type(value) is int:
        value = float(value)
    if (example := _example_type(accepted)) not in (None, declared):
        return type(value) in (declared, example) and value in accepted
    if type(value) is not declared:
        return False
    if isinstance(value, list):
        item_type = _declared_type(schema.get("items"))
        return any(_list_matches(value, option, item_type, "" in accepted) for option in accepted)
    if isinstance(value, dict):
        return any(_dict_matches(value, option) for option in accepted)
    return _normal(value) in map(_normal, accepted)


def _list_matches(value: list[JSON], option: JSON, item_type: type, is_optional: bool) -> bool:
    option = [] if option == "" else option
    if not isinstance(option, list) or len(value) != len(option):
        return False
    if not is_optional and any(type(v) not in (item_type, _example_type(option)) for v in value):
        return False
    if item_type is dict:
        return all(map(_dict_matches, value, option, strict=True))
    return [*map(_normal, value)] == [*map(_normal, option)]


def _dict_matches(value: JSON, option: JSON) -> bool:
    if not (isinstance(value, dict) and isinstance(option, dict)):
        return False
    accepted = {key: v if isinstance(v, list) else [v] for key, v in option.items()}
    return all(key in value or "" in values for key, values in accepted.items()) and all(
        _normal(member) in map(_normal, accepted.get(key, ())) for key, member in value.items()
    )


def _declared_type(schema: JSON) -> type:
    return _TYPES.get(str(schema.get("type")), str) if isinstance(schema, dict) else str


def _example_type(accepted: list[JSON]) -> type | None:
    return next((type(value) for value in accepted if value != ""), None)


def _normal(value: JSON) -> JSON:
    if not isinstance(value, str):
        return value
    return re.sub(r"[ ,./\-_*^]", "", value).lower().replace("'", '"')
