"""The columns that a batch adds to its input."""

from collections.abc import Collection, Iterable

from msgspec import UNSET

from oam.batch.choices import Fields
from oam.batch.journal import Result
from oam.batch.rows import unused_name
from oam.core.json import JSONObject
from oam.core.notices import tell


class NewColumns:
    """None takes the name of another. Answers may have fields that their schema does not name."""

    def __init__(
        self,
        taken: Collection[str],
        fields: Fields,
        results: Iterable[Result],
        *,
        is_scored: bool,
        has_tools: bool,
    ) -> None:
        self.names: list[str] = []
        self._taken = set(taken)
        self._fields = fields
        found = dict.fromkeys(fields.names)
        for result in results:
            found |= dict.fromkeys(self._values(result))
        self._of_field, self._of_probability = {}, {}
        for field in found:
            self._of_field[field] = name = self._add(field)
            if is_scored and field in fields.choices:
                self._of_probability[field] = self._add(f"{name}_probability")
        self._of_calls = self._add("tool_calls") if has_tools else None
        self._of_error = self._add("error")

    def cells(self, result: Result) -> JSONObject:
        cells = {self._of_field[field]: value for field, value in self._values(result).items()}
        cells |= {self._of_probability[f]: value for f, value in result.probabilities.items()}
        if self._of_calls:
            cells[self._of_calls] = result.tool_calls
        cells[self._of_error] = result.error
        return {name: cells[name] for name in self.names if name in cells}

    def _values(self, result: Result) -> JSONObject:
        return {} if result.answer is UNSET else self._fields.values(result.answer)

    def _add(self, wanted: str) -> str:
        name = unused_name(wanted, self._taken)
        if name != wanted:
            tell(f"there is a column {wanted!r} already, so the new one is {name!r}")
        self._taken.add(name)
        self.names.append(name)
        return name
