"""How a model spells a round of calls, as data. `probes` learns it from a chat template."""

import re
from collections.abc import Sequence
from os.path import commonprefix

from msgspec import Struct

from oam.core.calls import ToolCall
from oam.core.json import JSON, JSONObject, spaced

CALL_ID = "callid000"
"""Stands in a syntax where the model makes up an id. Mistral's must have nine characters."""
CALL_ID_PATTERN = "[a-zA-Z0-9]{9}"
MARKER = re.compile(r"<[^<>\n]*>|\[/?[A-Z_]+\]")
"""A tag, or what some vocabulary holds as a special token."""


class Literals(Struct, frozen=True):
    """How values are written. The defaults are JSON's."""

    quote: str = '"'
    """A double quote for JSON's strings, a single one for Python's, or a marker."""
    comma: str = ", "
    colon: str = ": "
    quotes_keys: bool = True

    @property
    def quote_is_marker(self) -> bool:
        """Between two markers a string stands as it is, without escapes."""
        return self.quote not in ('"', "'")

    def write(self, value: JSON) -> str:
        if isinstance(value, list):
            return f"[{self.comma.join(map(self.write, value))}]"
        if isinstance(value, dict):
            members = (self.key(key) + self.colon + self.write(v) for key, v in value.items())
            return f"{{{self.comma.join(members)}}}"
        if isinstance(value, str):
            return self.quote + value + self.quote if self.quote_is_marker else spaced(value)
        return repr(value) if self == PYTHON_LITERALS else spaced(value)

    def key(self, key: str) -> str:
        return self.write(key) if self.quotes_keys else key


JSON_LITERALS = Literals()
PYTHON_LITERALS = Literals(quote="'")


class JsonArguments(Struct, frozen=True):
    """The arguments are one JSON object."""

    after_name: str

    def write(self, arguments: JSONObject) -> str:
        return self.after_name + spaced(arguments)


class Parameters(Struct, frozen=True, kw_only=True):
    """Each argument stands by itself: as `city="Oslo"`, or between tags."""

    before_first: str
    """From the tool's name to the first key."""
    after_key: str
    after_value: str = ""
    """The tag that ends a value. Where there is one, a string has no quotes."""
    between: str
    """From there to the next key."""
    after_last: str = ""
    without_any: str
    """In place of all the above, in a call without arguments."""
    literals: Literals
    sorts_keys: bool = False

    def write(self, arguments: JSONObject) -> str:
        if not arguments:
            return self.without_any
        members = (key + self.after_key + self.value(value) for key, value in arguments.items())
        return self.before_first + self.between.join(members) + self.after_last

    def value(self, value: JSON) -> str:
        if self.after_value and isinstance(value, str):
            return value + self.after_value
        return self.literals.write(value) + self.after_value


class CallSyntax(Struct, frozen=True, kw_only=True):
    """A round is `opens`, a name, its arguments, `separator`, the next name, …, `closes`."""

    opens: str
    arguments: JsonArguments | Parameters
    separator: str | None = None
    """None if the model makes one call at a time."""
    closes: str

    @property
    def marker(self) -> str:
        """The tag that every round begins with; empty if there is none."""
        found = MARKER.match(self.opens)
        return found[0] if found else ""

    @property
    def after_name(self) -> str:
        """What follows a tool's name, whatever the arguments."""
        calls = self.arguments.write({}) + self.closes, self.arguments.write({"key": 0})
        return commonprefix(calls).removesuffix("{").rstrip(" ")  # noqa: RUF071 (no paths)

    @property
    def gap(self) -> str:
        """The white space between two calls that each open and close by themselves, if any."""
        between = (self.separator or "").removeprefix(self.closes).removesuffix(self.opens)
        if between.isspace() and self.separator == self.closes + between + self.opens:
            return between
        return ""

    @property
    def name(self) -> str:
        if isinstance(self.arguments, JsonArguments):
            kind = "JSON"
        elif self.arguments.after_value:
            kind = "XML parameters"
        elif self.arguments.literals == PYTHON_LITERALS:
            kind = "Python calls"
        else:
            kind = "key-value pairs"
        if self.marker:
            return f"{kind} after {self.marker}"
        if self.opens.startswith(("{", "[")):
            return f"bare {kind}"
        return f"{kind} after {self.opens.strip()}"

    def write(self, calls: Sequence[ToolCall]) -> str:
        separator = self.separator
        if separator is None:
            separator = self.closes + "\n" + self.opens
        written = (call.name + self.arguments.write(call.arguments) for call in calls)
        return self.opens + separator.join(written) + self.closes


def json_calls(
    opens: str, separator: str | None, closes: str, key: str = "arguments"
) -> CallSyntax:
    """Each call is `{"name": …, "arguments": …}`. The texts are what stands around those."""
    before_name = '{"name": "'
    return CallSyntax(
        opens=opens + before_name,
        arguments=JsonArguments(f'", "{key}": '),
        separator=None if separator is None else "}" + separator + before_name,
        closes="}" + closes,
    )
