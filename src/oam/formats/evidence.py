"""What a conversation's own words say for a tool, a parameter or a value."""

import re
from collections.abc import Collection, Iterator
from functools import cached_property

from oam.core.json import JSON, dumps
from oam.core.transcript import Calls, Foreign, Output, Prompt, current_turn
from oam.formats.step import Step
from oam.formats.words import FUNCTION_WORDS, stems, words
from oam.tools.tool import Tool

_NUMBER = re.compile(r"\d+(?:[.,]\d+)*")
_COUNTED_FROM_ZERO = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
    " sixteen seventeen eighteen nineteen",
    "- hundred twenty thirty forty fifty sixty seventy eighty ninety",
    "- first second third fourth fifth sixth seventh eighth ninth tenth",
    "- january february march april may june july august september october november december",
    "- once twice - quarterly half - week - - - - dozen",
    "- single couple month fortnight - hour",
)
_NUMBER_WORDS = {w: str(n) for row in _COUNTED_FROM_ZERO for n, w in enumerate(row.split())}
_SHORT_FORM = 3
_RECENT_ENTRIES = 24
_ENGLISH_SHARE = 0.2
_LOOKING_UP = stems(
    "look lookup find search check fetch list read show retrieve calculate calc compute current now"
    " info information data details user"
)


class Evidence:
    def __init__(self, step: Step) -> None:
        self._step = step
        self._turn = turn = current_turn(step.entries)
        self.request = " ".join(entry.text for entry in turn if isinstance(entry, Prompt))
        self.results = [entry for entry in turn if isinstance(entry, Output)]
        self.calls = [call for entry in turn if isinstance(entry, Calls) for call in entry.calls]

    @cached_property
    def words(self) -> list[str]:
        """The request's."""
        return words(self.request)

    @cached_property
    def asked(self) -> set[str]:
        return stems(self.request)

    @cached_property
    def said(self) -> set[str]:
        return stems(self._text)

    def is_english(self, apart_from: Collection[str] = ()) -> bool:
        """Only then does the lack of a shared word mean anything."""
        own = [
            w for w in self.words if w.isalpha() and (w in FUNCTION_WORDS or w not in apart_from)
        ]
        return sum(word in FUNCTION_WORDS for word in own) >= max(1, _ENGLISH_SHARE * len(own))

    @cached_property
    def numbers(self) -> set[str]:
        spelled = (_NUMBER_WORDS[w] for w in self._spoken if w in _NUMBER_WORDS)
        return {
            *map(_digits, [*_NUMBER.findall(self._text), *re.findall(r"\d+", self._text), *spelled])
        }

    def support(self, value: JSON, *, ignoring: frozenset[str] = frozenset()) -> float | None:
        """The share of a value that the conversation holds; None for one that has no words."""
        found = [*self._found(value, ignoring)]
        return sum(found) / len(found) if found else None

    def name_share(self, tool: Tool) -> float:
        """How much of what a tool's name says stands in the request."""
        name = telling(tool.name)
        return len(name & self.asked) / len(name) if name else 0

    @cached_property
    def _text(self) -> str:
        texts = [
            dumps([call.arguments for call in entry.calls])
            if isinstance(entry, Calls)
            else entry.text
            for entry in self._step.entries[-_RECENT_ENTRIES - len(self._turn) :]
            if not isinstance(entry, Foreign)
        ]
        return "\n".join([self._step.instructions, *texts])

    @cached_property
    def _spoken(self) -> set[str]:
        return set(words(self._text))

    def _found(self, value: JSON, ignoring: frozenset[str]) -> Iterator[bool]:
        if isinstance(value, dict | list):
            for member in value.values() if isinstance(value, dict) else value:
                yield from self._found(member, ignoring)
        elif isinstance(value, str):
            for stem in stems(value) - ignoring:
                if stem.isdecimal():
                    yield _digits(stem) in self.numbers
                elif len(value) <= _SHORT_FORM:  # EUR is in "euros"
                    yield any(word.startswith(stem) for word in self._spoken)
                else:
                    yield stem in self.said
        elif isinstance(value, int | float) and not isinstance(value, bool):
            yield _digits(repr(value).partition("e")[0]) in self.numbers


def telling(text: str) -> set[str]:
    """Less the words that any tool might be described in."""
    return stems(text) - _LOOKING_UP


def purpose(tool: Tool) -> set[str]:
    return telling(f"{tool.name} {tool.description}")


def _digits(number: str) -> str:
    """5%, 0.05 and 5,000 are all 5: a model may rescale a number, but not make one up."""
    return re.sub(r"\D", "", number).strip("0") or "0"
