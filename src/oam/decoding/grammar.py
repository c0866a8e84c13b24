"""Whole grammars: for calls, for a structured answer and for prose."""

import functools
from collections.abc import Sequence

from oam.core.json import JSONObject, dumps
from oam.decoding.arguments import json_arguments, parameters
from oam.decoding.lark import ANY_TEXT, Rules, either, escaped, json_value, regex
from oam.engine.vocabulary import Vocabulary
from oam.families.syntax import CallSyntax, JsonArguments, Parameters
from oam.tools.tool import Tool

_NAME = "[A-Za-z0-9_.-]+"


def answer_grammar(shape: JSONObject, opens: str = "") -> str:
    """`opens` is what comes first, in Lark."""
    return f"start: {opens} {json_value(shape, shape)}"


def calls_grammar(
    tools: Sequence[Tool], syntaxes: Sequence[CallSyntax], max_calls: int, vocabulary: Vocabulary
) -> str:
    """One round, in any one of the syntaxes."""
    rules = Rules(vocabulary)

    @functools.cache
    def json_object(tool: Tool) -> str:
        return json_arguments(rules, tool.parameters.shape)

    @functools.cache
    def call(style: JsonArguments | Parameters) -> str:
        if isinstance(style, Parameters):
            rests = [parameters(rules, tool.parameters.shape, style) for tool in tools]
        else:
            after_name = rules.add("after_name", rules.markup(style.after_name) or '""')
            rests = [f"{after_name} {json_object(tool)}" for tool in tools]
        named = [f"{dumps(tool.name)} {rest}" for tool, rest in zip(tools, rests, strict=True)]
        return rules.add("call", " | ".join(named))

    def round_(syntax: CallSyntax) -> str:
        calls, closes = call(syntax.arguments), rules.markup(syntax.closes)
        if syntax.separator is not None and max_calls > 1:
            calls += f" ({rules.markup(syntax.separator)} {calls}){{0,{max_calls - 1}}}"
            if syntax.gap:  # a line break alone must not force another call
                closes = either([closes, rules.markup(syntax.closes + syntax.gap)])
        return f"{rules.markup(syntax.opens)} {calls} {closes}"

    space = '" "? ' if vocabulary.adds_space else ""
    return rules.grammar(space + either([round_(syntax) for syntax in syntaxes]))


def unknown_tool_grammar(
    names: Sequence[str], syntaxes: Sequence[CallSyntax], vocabulary: Vocabulary
) -> str:
    """The start of a call of a tool that has none of these names."""
    rules = Rules(vocabulary)
    name = rules.add("NAME", f"{regex(_NAME)} & ~{either([*map(dumps, names)])}")
    rest = rules.add("REST", "/(?s:.+)/")
    starts = [f"{rules.markup(s.opens)} {name} {rules.markup(s.after_name)}" for s in syntaxes]
    space = '" "? ' if vocabulary.adds_space else ""
    return rules.grammar(f"{space}{either(starts)} {rest}")


def thought_grammar(last_tokens: Sequence[int]) -> str:
    """Any text or none, which one of these special tokens may end."""
    ending = either([f"<[{token}]>" for token in last_tokens]) + "?" if last_tokens else ""
    return f"start: TEXT? {ending}\nTEXT: /(?s:.+)/"


def prose_grammar(
    *,
    opens: str = "",
    not_starting: Sequence[str] = (),
    not_holding: Sequence[str] = (),
    not_calling: Sequence[CallSyntax] = (),
    last_token: int | None = None,
) -> str:
    """Any text but the excluded. `opens` is in Lark, and the special `last_token` may end it."""
    excluded = [escaped(text) + ANY_TEXT for text in not_starting]
    excluded += [ANY_TEXT + escaped(text) + ANY_TEXT for text in not_holding]
    excluded += [
        f" ?{escaped(s.opens)}{_NAME}{escaped(s.after_name)}{ANY_TEXT}" for s in not_calling
    ]
    text = "/(?s:.+)/"
    if excluded:
        text += f" & ~{regex('|'.join(excluded))}"
    ending = "" if last_token is None else f"<[{last_token}]>?"
    return f"start: {opens} TEXT {ending}\nTEXT: {text}"
