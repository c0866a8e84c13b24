"""A prompt with a `{column}` wherever a row's cell goes."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from oam.core.errors import OamError
from oam.core.spelling import likely_meant

# Braces around a quote, as in an example of JSON, are no placeholder.
_NAME = r'[^{}"\n]*[^{}"\s][ \t]*'
_PLACEHOLDER = re.compile(rf"\{{(?P<escaped>\{{{_NAME}\}})\}}|\{{(?P<name>{_NAME})\}}")
_LISTED_COLUMNS = 20


class Template:
    def __init__(self, text: str) -> None:
        if not text.strip():
            raise OamError("usage", "the prompt is empty")
        self.text = text
        found = (match["name"] for match in _PLACEHOLDER.finditer(text))
        self.names = tuple(dict.fromkeys(name for name in found if name))

    def filled(self, values: Mapping[str, str]) -> str:
        """In one pass, so that braces in a cell stay text."""
        return _PLACEHOLDER.sub(lambda match: match["escaped"] or values[match["name"]], self.text)

    def is_served_by(self, columns: Sequence[str]) -> bool:
        return all(_positions(name, columns) for name in self.names)

    def positions(self, columns: Sequence[str], source: str) -> dict[str, int]:
        """For each name, which of the columns it stands for."""
        found = {}
        for name in self.names:
            match _positions(name, columns):
                case [position]:
                    found[name] = position
                case []:
                    raise OamError("usage", _unknown(name, columns, source))
                case _:
                    problem = f"several columns are named {name!r}; rename all but one"
                    raise OamError("invalid_input", f"{source}: {problem}")
        return found


def listed(columns: Sequence[str]) -> str:
    names = [f"{{{column.strip()}}}" for column in columns if column.strip()]
    return ", ".join(names[:_LISTED_COLUMNS]) + (", …" if len(names) > _LISTED_COLUMNS else "")


def _positions(name: str, columns: Sequence[str]) -> list[int]:
    """Case and spacing count only where they tell two columns apart."""
    if name in columns:
        return [index for index, column in enumerate(columns) if column == name]
    return [index for index, column in enumerate(columns) if _loose(column) == _loose(name)]


def _loose(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())


def _unknown(name: str, columns: Sequence[str], source: str) -> str:
    problem = f"the prompt has {{{name}}}, and {source} has no such column"
    if meant := likely_meant(name, columns):
        return f"{problem}; did you mean {{{meant}}}?"
    return f"{problem}. It has {listed(columns)}. For the braces themselves, write {{{{{name}}}}}"
