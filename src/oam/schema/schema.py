"""A checked JSON Schema."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import jsonschema_rs

from oam.core.files import read_json, source_name
from oam.core.json import JSON, JSONObject, Place, check_depth, dumps, json_path, spaced
from oam.core.transcript import Output
from oam.schema.patterns import with_portable_patterns
from oam.schema.references import References, pointer
from oam.schema.shape import dereference
from oam.schema.shaper import Shaper
from oam.schema.slips import slips

_DRAFTS: dict[str, Any] = {
    "2020-12": jsonschema_rs.Draft202012Validator,
    "2019-09": jsonschema_rs.Draft201909Validator,
    "draft-07": jsonschema_rs.Draft7Validator,
    "draft-06": jsonschema_rs.Draft6Validator,
    "draft-04": jsonschema_rs.Draft4Validator,
}
_TYPES = "object, array, string, number, integer, boolean, null"
_PROBLEM_CHARS = 300
_SLIPS_NAMED = 3


class Schema[T]:
    """Raises `OamError`, at `place`, for a document that is malformed or that nothing satisfies.

    `parse` turns a valid value into the caller's own type, and may refuse it with `ValueError`.
    """

    request: Callable[[Sequence[Output]], str] | None = None
    """Given the turn's results, words that ask for the answer in place of the schema's outline."""

    def __init__(
        self,
        document: JSON,
        place: Place | None = None,
        parse: Callable[[JSON], T] = lambda value: value,
    ) -> None:
        place = place or Place("schema", code="invalid_schema")
        if not isinstance(document, dict | bool):
            raise place.error("a schema must be a JSON object")
        self.document = document
        self._parse = parse
        try:
            check_depth(document)
            dumps(document)
        except (TypeError, ValueError) as error:
            raise place.error(f"the schema is not usable JSON: {error}") from None
        document = with_portable_patterns(document)
        try:
            draft, self._validator = _compile(document, place)
            references = References(document, place, "id" if draft == "draft-04" else "$id")
            mistakes = [*islice(slips(document, references, place), _SLIPS_NAMED)]
            if mistakes and not place.is_lenient:
                raise mistakes[0]
            shaper = Shaper(references, place, lambda rules, values: _passing(draft, rules, values))
            self.shape = shaper.build(document)
        except RecursionError:
            raise place.error("the schema's references are nested too deeply") from None
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            # The validator skips keywords of other drafts, whatever they hold; the shaper cannot.
            raise place.error(f"a keyword from another draft is malformed ({error})") from None
        self.warnings = (*shaper.warnings, *(f"{pointer(m.steps)}: {m.problem}" for m in mistakes))
        if shaper.warnings and _is_unsatisfiable(document):  # by a rule that the shape left out
            raise place.error("no value can satisfy this schema")

    def problem(self, value: JSON) -> str | None:
        """What is wrong with `value`, or None if it is valid."""
        try:
            self._validator.validate(value)
        except jsonschema_rs.ValidationError as error:
            return f"{json_path(error.instance_path)}: {_shortened(error.message)}"
        return None

    def accept(self, value: JSON) -> T:
        """`value` as the caller's type; `ValueError` if it is not valid."""
        if problem := self.problem(value):
            raise ValueError(problem)
        return self._parse(value)

    def arranged(self, value: JSON) -> JSON:
        """`value` with the members of each object in the schema's order."""
        return _arranged(value, self.shape, self.shape)


def load_schema(path: str) -> Schema[JSON]:
    """Read a schema file; `-` is standard input."""
    return Schema(read_json(path), Place(source_name(path), code="invalid_schema"))


def _compile(document: JSON, place: Place) -> tuple[str, jsonschema_rs.Validator]:
    """Compile under the declared draft or, with none declared, the newest that fits."""
    declared = str(document.get("$schema")) if isinstance(document, dict) else ""
    first_error = None
    for draft in [name for name in _DRAFTS if name in declared] or _DRAFTS:
        try:
            return draft, _DRAFTS[draft](document, validate_formats=True, offline=True)
        except jsonschema_rs.ValidationError as error:
            first_error = first_error or error
        except ValueError as error:
            raise place.error(str(error)) from None
    assert first_error
    path, problem = first_error.instance_path, _shortened(first_error.message)
    if not path:
        References(document, place, "$id")  # the validator does not say where a bad $ref stands
    elif path[-1] == "type" and "anyOf" in problem:
        problem = f"{dumps(first_error.instance)} is not a JSON Schema type; use one of {_TYPES}"
    elif path[-2:-1] == ["properties"] and first_error.instance in _TYPES.split(", "):
        problem = f"a member needs a schema: write {spaced({'type': first_error.instance})}"
    raise place.at(*path).error(problem)


def _is_unsatisfiable(document: JSON) -> bool:
    try:
        verdict = jsonschema_rs.canonicalize(document, offline=True).satisfiability()
    except ValueError, jsonschema_rs.ReferencingError:  # a draft that it cannot place
        return False
    return bool(verdict == jsonschema_rs.canonical.Satisfiability.NO)


def _passing(draft: str, rules: JSONObject, values: list[JSON]) -> list[JSON]:
    validator = _DRAFTS[draft](rules, validate_formats=True, offline=True)
    return [value for value in values if validator.is_valid(value)]


def _shortened(message: str) -> str:
    """The validator quotes the whole value first, and the rule last."""
    half = _PROBLEM_CHARS // 2
    return message if len(message) <= _PROBLEM_CHARS else f"{message[:half]} … {message[-half:]}"


def _arranged(value: JSON, node: JSONObject, root: JSONObject) -> JSON:
    node = dereference(node, root)
    branches = [dereference(branch, root) for branch in node.get("anyOf", [node])]
    if isinstance(value, list):
        node = next((branch for branch in branches if "items" in branch), {})
        leading = node.get("prefixItems", [])
        return [
            _arranged(item, leading[index] if index < len(leading) else node.get("items", {}), root)
            for index, item in enumerate(value)
        ]
    if isinstance(value, dict):
        node = max(branches, key=lambda branch: len(value.keys() & branch.get("properties", ())))
        properties = node.get("properties", {})
        others = node.get("additionalProperties") or {}
        names = dict.fromkeys([*(name for name in properties if name in value), *value])
        return {name: _arranged(value[name], properties.get(name, others), root) for name in names}
    return value
