"""Reads a file of cases: one JSON object a line."""

from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from oam.core.errors import OamError
from oam.core.files import parse_json, read_text, source_name
from oam.core.json import JSON, JSONObject, Place

SHIPPED_CASES = Path(__file__).with_name("tuning.jsonl")

Accepted = dict[str, list[JSON]]
"""For each parameter, the values that pass. `""` among them lets it be left out."""
Expected = Annotated[dict[str, Accepted], Meta(min_length=1, max_length=1)]


class Case(Struct, frozen=True, kw_only=True):
    id: str | int = ""
    category: str = "all"
    messages: Annotated[list[JSONObject], Meta(min_length=1)]
    tools: list[JSONObject] = []
    answers: list[Expected] | None = None
    """The calls to be made, each as `{tool: accepted}`; None if they are not judged."""
    results: list[JSON] | None = None
    """What each call of `answers` returns."""
    outputs: JSONObject | None = None
    """What each tool returns for any other call."""
    actions: list[str] = []
    """The tools that change something."""
    facts: list[str | list[str]] = []
    """What the answer must hold; a list offers alternatives."""

    @property
    def is_whole_turn(self) -> bool:
        """It runs on to its answer, and not only to its first calls."""
        return self.results is not None or self.outputs is not None


def load_cases(path: str) -> list[Case]:
    cases = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip():
            place = Place(f"{source_name(path)}, line {number}")
            case = place.convert(parse_json(line, place.source), Case)
            _check(case, place)
            cases.append(case if case.id != "" else replace(case, id=f"line {number}"))
    if not cases:
        raise OamError("invalid_input", f"{source_name(path)}: there is no case in it")
    return cases


def parameters_of(case: Case) -> dict[str, JSONObject]:
    """Each tool's schema, by its name."""
    functions = (tool["function"] for tool in case.tools)
    return {function["name"]: function.get("parameters") or {} for function in functions}


class _Function(Struct):
    name: str
    parameters: JSONObject | None = None


class _Tool(Struct):
    function: _Function


def _check(case: Case, place: Place) -> None:
    names = [tool.function.name for tool in place.at("tools").convert(case.tools, list[_Tool])]
    if case.answers is None and not case.facts:
        raise place.error('a case needs "answers" or "facts" to be judged by')
    if case.answers and case.facts and not case.is_whole_turn:
        raise place.error('"facts" after a call need "outputs" for the tools to return')
    if case.results is not None and len(case.results) != len(case.answers or ()):
        raise place.at("results").error('there must be one for each of the "answers"')
    for index, name in enumerate(case.actions):
        if name not in names:
            raise place.at("actions", index).error(f"{name!r} is not one of the case's tools")
    for index, (name,) in enumerate(case.answers or ()):
        if name not in names:
            raise place.at("answers", index).error(f"{name!r} is not one of the case's tools")
