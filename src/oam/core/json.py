"""Strict JSON parsing, and errors that say where in a document a value is wrong."""

import json
import math
import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from oam.core.errors import BadValue, ErrorCode

JSON = Any
JSONObject = dict[str, Any]

MAX_DEPTH = 100
_SURROGATE = re.compile("[\ud800-\udfff]")
_FENCED = re.compile(r"```(?:json)?(.*?)```", re.DOTALL | re.IGNORECASE)
_BRACKETED = re.compile(r"\A[^{\[]*([{\[].*[}\]])", re.DOTALL)
_TOO_DEEP = "it is nested more than {} levels deep"


class Place(NamedTuple):
    """A position in a named document: `tools.json: $.tools[0].name`."""

    source: str
    path: tuple[str | int, ...] = ()
    code: ErrorCode = "invalid_input"
    is_lenient: bool = False
    """The document is a stored one, or a server's, so a slip in it does not stop the work."""

    def at(self, *steps: str | int) -> Place:
        return self._replace(path=self.path + steps)

    def leniently(self, is_lenient: bool = True) -> Place:
        return self._replace(is_lenient=is_lenient)

    def error(self, problem: str) -> BadValue:
        return BadValue(self.code, self.source, json_path(self.path), problem, self.path)

    def read[T](self, value: JSON, shape: type[T]) -> T:
        """As `convert`, but a member that is null counts as absent."""
        if isinstance(value, dict):
            value = {key: member for key, member in value.items() if member is not None}
        return self.convert(value, shape)

    def convert[T](self, value: JSON, shape: type[T]) -> T:
        """Return `value`, which stands at this place, as a `shape`."""
        try:
            return msgspec.convert(value, shape)
        except msgspec.ValidationError as error:
            problem, _, inner = str(error).partition(" - at `$")
            if re.match("Expected `int.*got `float`", problem) and (
                dumps(whole := with_integers(value)) != dumps(value)
            ):
                return self.convert(whole, shape)
            where = json_path(self.path) + inner.removesuffix("`")
            raise BadValue(self.code, self.source, where, problem) from None


def json_path(steps: Iterable[str | int]) -> str:
    return "$" + "".join(
        f".{step}" if str(step).replace("$", "_").isidentifier() else f"[{dumps(step)}]"
        for step in steps
    )


def dumps(value: JSON) -> str:
    """Compact JSON text."""
    return msgspec.json.encode(value).decode()


def spaced(value: JSON) -> str:
    """JSON text with a space after each comma and colon, as models read and write it."""
    return json.dumps(value, ensure_ascii=False)


def indented(value: JSON) -> str:
    return msgspec.json.format(dumps(value), indent=2)


def loads(data: str | bytes, *, last_key_wins: bool = False, levels: int = MAX_DEPTH) -> JSON:
    """Parse JSON; `ValueError` says why not. By default, one key with two values is an error."""
    try:
        members = None if last_key_wins else _unambiguous
        value = json.loads(
            data, parse_float=_finite, parse_constant=_finite, object_pairs_hook=members
        )
    except RecursionError:
        raise ValueError(_TOO_DEEP.format(levels)) from None
    check_depth(value, levels)
    try:
        dumps(value)
    except UnicodeEncodeError:  # JavaScript leaves half a surrogate pair when it cuts a string
        return json.loads(well_formed(spaced(value)))
    return value


def json_within(text: str) -> JSON:
    """A model whose decoding we do not control may wrap its JSON in a code fence or in prose."""
    try:
        return loads(text, last_key_wins=True)
    except ValueError as error:
        if wrapped := _FENCED.search(text) or _BRACKETED.search(text):
            with suppress(ValueError):
                return loads(wrapped[1])
        raise ValueError(f"it is not JSON ({error})") from None


def well_formed(text: str) -> str:
    """Replace lone surrogates, which undecodable bytes leave behind and no encoder accepts."""
    return _SURROGATE.sub("\ufffd", text)


def check_depth(value: JSON, levels: int = MAX_DEPTH) -> None:
    level = [value]
    for _ in range(levels + 1):
        level = [item for item in level if isinstance(item, dict | list)]
        if not level:
            return
        level = [v for item in level for v in (item.values() if isinstance(item, dict) else item)]
    raise ValueError(_TOO_DEEP.format(max(levels, 0)))


def with_integers(value: JSON) -> JSON:
    """Some writers, such as Godot's, have only one kind of number, and write 3 as 3.0."""
    if isinstance(value, dict):
        return {key: with_integers(member) for key, member in value.items()}
    if isinstance(value, list):
        return [*map(with_integers, value)]
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        raise ValueError(f"{text} is not a finite number")
    return number


def _unambiguous(pairs: list[tuple[str, JSON]]) -> JSONObject:
    members = dict(pairs)
    if len(members) < len(pairs):
        for key, value in pairs:
            if members[key] != value:
                raise ValueError(f"the key {dumps(key)} stands twice in one object")
    return members
