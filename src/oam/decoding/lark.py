"""The pieces of a grammar, in llguidance's Lark syntax."""

import functools
import re

from llguidance import LLMatcher, regex_to_lark

from oam.core.json import JSONObject, dumps
from oam.engine.constraint import LIMITS
from oam.engine.vocabulary import Vocabulary
from oam.families.syntax import CALL_ID, CALL_ID_PATTERN
from oam.schema.limits import listed_multiples
from oam.schema.shape import NOTES

ANY_TEXT = "(?s:.*)"
# Fixed spacing leaves no room for padding, and lets the engine jump over punctuation.
_JSON_OPTIONS = {
    "item_separator": ", ",
    "key_separator": ": ",
    "whitespace_flexible": False,
    "json_allow_general_unicode_escapes": True,
    "lenient": False,
}
_MOST_SYMBOLS = 50_000
_TERMINAL_OR_GROUP = re.compile(r'"(?:[^"\\]|\\.)*"|<\[|\B\(')


class Rules:
    """A grammar while it is written."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        self.vocabulary = vocabulary
        self.recursive: dict[object, str] = {}
        """The names of rules that may hold themselves, by what they stand for."""
        self._lines: list[str] = []
        self._count = 0
        self._added: dict[tuple[str, str], str] = {}
        self._symbols = 0

    @property
    def is_full(self) -> bool:
        """llguidance takes 65,535 symbols, and does not say how many a grammar has."""
        return self._symbols > _MOST_SYMBOLS

    def new_name(self, stem: str) -> str:
        self._count += 1
        return f"{stem}{self._count}"

    def define(self, name: str, body: str) -> str:
        self._lines.append(f"{name}: {body}")
        self._symbols += _estimated_symbols(body)
        return name

    def add(self, stem: str, body: str) -> str:
        """Returns the rule's name. A stem in capitals makes a terminal."""
        if (stem, body) not in self._added:
            self._added[stem, body] = self.define(self.new_name(stem), body)
        return self._added[stem, body]

    def grammar(self, start: str) -> str:
        return "\n".join([f"start: {start}", *self._lines])

    def markup(self, text: str) -> str:
        """Text of a call syntax. A marker is a special token in one vocabulary, text in another.

        Each character is a terminal: the lexer cannot back out of a longer one that starts alike.
        """
        between_ids = []
        for fixed in text.split(CALL_ID):
            terminals: list[str] = []
            for part in self.vocabulary.split(fixed):
                terminals += [f"<[{part}]>"] if isinstance(part, int) else map(dumps, part)
            between_ids.append(" ".join(terminals))
        return f" /{CALL_ID_PATTERN}/ ".join(between_ids)


def json_value(node: JSONObject, root: JSONObject) -> str:
    """JSON of the shape `node`, which is a part of `root`."""
    if "$defs" in root and '"$ref"' in dumps(node):
        node = node | {"$defs": root["$defs"]}
    return "%json " + dumps(_for_decoding(node) | {"x-guidance": _JSON_OPTIONS})


def _for_decoding(node: JSONObject) -> JSONObject:
    """Without notes, so that equal rules are written once; and with sparse multiples listed."""
    if multiples := listed_multiples(node):
        return {"enum": [*multiples]}
    node = {key: value for key, value in node.items() if key not in NOTES}
    for key, value in node.items():
        if key in ("properties", "patternProperties", "$defs"):
            node[key] = {name: _for_decoding(member) for name, member in value.items()}
        elif key in ("anyOf", "prefixItems"):
            node[key] = [*map(_for_decoding, value)]
        elif key in ("items", "additionalProperties") and isinstance(value, dict):
            node[key] = _for_decoding(value)
    return node


def _estimated_symbols(body: str) -> int:
    """For JSON, the weights are fitted to the sizes at which llguidance gives up."""
    lark, _, schema = body.partition("%json ")
    lists = schema.count('"items":') + schema.count('"properties":')
    return 1 + len(_TERMINAL_OR_GROUP.findall(lark)) + 2 * schema.count("{") + 10 * lists


def regex(pattern: str) -> str:
    return f"/{regex_to_lark(pattern, 'dw')}/"


def escaped(text: str) -> str:
    return re.sub(r"[\\.+*?()|\[\]{}^$]", r"\\\g<0>", text)


def either(alternatives: list[str]) -> str:
    return f"({' | '.join(alternatives)})"


@functools.lru_cache(maxsize=256)
def objection(grammar: str) -> str:
    """Why llguidance cannot compile it; empty if it can."""
    return LLMatcher.validate_grammar(grammar, limits=LIMITS).partition("\n")[0]
