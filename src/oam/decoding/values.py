"""Rules for the values of one shape, as Python, Gemma or an XML parameter writes them."""

from oam.core.json import JSON, JSONObject, dumps
from oam.decoding.lark import ANY_TEXT, Rules, either, escaped, json_value, regex
from oam.decoding.members import members_rule, undeclared_rule
from oam.decoding.strings import string_limits
from oam.families.literals import CONSTANTS
from oam.families.syntax import JSON_LITERALS, Literals
from oam.schema.shape import alternatives, dereference

_TYPES = ("string", "number", "boolean", "null", "array", "object")
_BARE_KEY = r"[^\s:,={}()\[\]<>'\"]+"
_ANY_CONTENT = regex(ANY_TEXT)
_PYTHON_CONTENT = regex(r"(?s:[^'\\]|\\.)*")
_STRING = {"type": "string"}


class ValueRules:
    """`root` is the shape that references point into."""

    def __init__(self, rules: Rules, literals: Literals, root: JSONObject) -> None:
        self._rules = rules
        self._literals = literals
        self._root = root
        self._definitions = dumps(root.get("$defs"))

    def literal(self, node: JSONObject) -> str:
        if node.keys() & {"type", "enum", "anyOf"}:
            return self._rules.add("value", self._body(node))
        key, known = (self._literals, self._definitions, node.get("$ref")), self._rules.recursive
        if key not in known:  # named before it is written, since it may hold itself
            known[key] = name = self._rules.new_name("value")
            self._rules.define(name, self._body(dereference(node, self._root)))
        return known[key]

    def unquoted(self, node: JSONObject, ending: str) -> str:
        """A value and the tag that ends it. A string stands as it is; the rest are literals."""
        forms = alternatives(node, self._root)
        texts = [v for form in forms for v in form.get("enum", ()) if isinstance(v, str)]
        strings = [f for f in forms if "enum" not in f and f.get("type", "string") == "string"]
        constants = [v for form in forms for v in _constants_of(form) if not isinstance(v, str)]
        others = [f for f in forms if f.get("type") in ("integer", "number", "array", "object")]
        others = [form for form in others if "enum" not in form]
        if any("type" not in form for form in strings) or (others and (strings or texts)):
            return self._delimited([_ANY_CONTENT], ending)  # they could not be told apart
        texts += [text for value in constants for text in self._spellings(value)]
        if others:
            choices = [*map(self.literal, others), *map(self._rules.markup, texts)]
            return f"{either(choices)} {self._rules.markup(ending)}"
        contents = [" & ".join(string_limits(form)) or _ANY_CONTENT for form in strings]
        return self._delimited([*contents, *(regex(escaped(text)) for text in texts)], ending)

    def undeclared_key(self, node: JSONObject) -> str:
        declared = "|".join(map(escaped, node.get("properties", ())))
        return self._rules.add("KEY", f"{regex(_BARE_KEY)} & ~{regex(f'({declared})')}")

    def _body(self, node: JSONObject) -> str:
        kind = node.get("type")
        if "anyOf" in node:
            return either([self.literal(branch) for branch in node["anyOf"]])
        if constants := _constants_of(node):
            return either([self._constant(value) for value in constants])
        if self._literals == JSON_LITERALS or kind in ("integer", "number"):
            return json_value(node, self._root)
        if kind == "string":
            return self._string(node)
        if kind == "array":
            return self._array(node)
        if kind == "object":
            return self._object(node)
        return either([self.literal({"type": name}) for name in _TYPES])

    def _constant(self, value: JSON) -> str:
        if isinstance(value, str) and self._literals.quote_is_marker:
            quote = self._rules.markup(self._literals.quote)
            return f"{quote} {self._rules.markup(self._rules.vocabulary.shield(value))} {quote}"
        if isinstance(value, dict | list):  # its strings may hold what looks like a marker
            shielded = self._rules.vocabulary.shield_within(value)
            return either([self._rules.markup(text) for text in self._spellings(shielded)])
        return either([dumps(text) for text in self._spellings(value)])

    def _spellings(self, value: JSON) -> list[str]:
        if value is None or isinstance(value, bool):
            return [text for text, constant in CONSTANTS.items() if constant is value]
        if isinstance(value, str) and self._literals.quote == "'":
            return [self._literals.write(value), repr(value)]
        return [self._literals.write(value)]

    def _string(self, node: JSONObject) -> str:
        limits, quote = string_limits(node), self._literals.quote
        if self._literals.quote_is_marker:
            content = " & ".join(limits) or _ANY_CONTENT
            return f"{self._rules.markup(quote)} {self._delimited([content], quote)}"
        # An escape would count as two characters, so a string with limits needs double quotes.
        content = " & ".join([regex(r"[^'\\]*"), *limits]) if limits else _PYTHON_CONTENT
        in_single_quotes = self._rules.add("STRING", f'"\'" ({content}) "\'"')
        return either([in_single_quotes, self._rules.add("string", json_value(node, self._root))])

    def _delimited(self, contents: list[str], ending: str) -> str:
        """Text that matches one of `contents`, up to and including the first `ending`."""
        parts = [*self._rules.vocabulary.split(ending)]
        content = f"({' | '.join(f'({content})' for content in contents)})"
        content += f" & ~{regex(ANY_TEXT + escaped(ending) + ANY_TEXT)}"
        # Text that follows the content is part of its terminal, or the lexer would not stop for it.
        fused = parts[0] if isinstance(parts[0], str) else ""
        after = self._rules.markup(ending.removeprefix(fused))
        terminal = self._rules.add("TEXT", f"({content}) {dumps(fused) if fused else ''}")
        return f"{terminal} {after}"

    def _array(self, node: JSONObject) -> str:
        comma = self._rules.markup(self._literals.comma)
        leading = [self.literal(item) for item in node.get("prefixItems", ())]
        item, least = self.literal(node.get("items", {})), node.get("minItems", 0)
        most: int | None = node.get("maxItems")
        if most == 0:
            return '"[" "]"'
        leading = leading[:most] or [item]
        rest = ""
        if most is None or most > len(leading):
            more = "" if most is None else most - len(leading)
            rest = f"({comma} {item}){{{max(0, least - len(leading))},{more}}}"
        for index in reversed(range(len(leading))):
            rest = f"({comma if index else ''} {leading[index]} {rest})"
            rest = self._rules.add("items", rest if index < least else rest + "?")
        return f'"[" {rest} "]"'

    def _object(self, node: JSONObject) -> str:
        literals, rules = self._literals, self._rules
        colon, required = rules.markup(literals.colon), node.get("required", ())
        members = {}
        for key, value in in_written_order(node, sorts_keys=literals.quote_is_marker):
            spelled = self._constant(key) if literals.quotes_keys else dumps(key)
            members[key] = rules.add("member", f"{spelled} {colon} {self.literal(value)}")

        def undeclared(value: JSONObject) -> str:
            key = self.literal(_STRING) if literals.quotes_keys else self.undeclared_key(node)
            return f"{key} {colon} {self.literal(value)}"

        others = undeclared_rule(node, undeclared)
        body = members_rule(rules, members, required, rules.markup(literals.comma), others)
        if body is None:
            return '"{" "}"'
        return f'"{{" {body}{"" if required else "?"} "}}"'


def in_written_order(node: JSONObject, *, sorts_keys: bool) -> list[tuple[str, JSONObject]]:
    properties: list[tuple[str, JSONObject]] = [*node.get("properties", {}).items()]
    return sorted(properties, key=lambda pair: pair[0].lower()) if sorts_keys else properties


def _constants_of(node: JSONObject) -> list[JSON]:
    """All of its values, if they can be listed."""
    if "enum" in node:
        return list(node["enum"])
    if node.get("type") == "boolean":
        return [True, False]
    return [None] if node.get("type") == "null" else []
