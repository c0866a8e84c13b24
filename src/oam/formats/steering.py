"""What a step lets the model write, and which way its first token is pushed."""

import functools
import logging
import re

from llguidance import LLMatcher

from oam.core.transcript import Answer, Calls, Output, Prompt, current_turn
from oam.engine.constraint import LIMITS
from oam.engine.request import Branch
from oam.engine.vocabulary import Vocabulary
from oam.formats import grammar
from oam.formats.family import Family
from oam.formats.step import Step
from oam.tools.tool import Tool

logger = logging.getLogger("oam")

CALLS, ANSWER, PROSE, DECLINED = "calls", "answer", "prose", "declined"
_WORD = re.compile("[A-Z]?[a-z]{3,}")
_LOOKING_UP = {"get", "look", "lookup", "find", "search", "check", "fetch", "list", "read", "show"}


class Steering:
    def __init__(self, family: Family, vocabulary: Vocabulary) -> None:
        self._family = family
        self._vocabulary = vocabulary
        first = next(vocabulary.split(family.syntax.opens), None)
        self.call_token = first if isinstance(first, int) else None
        """The special token that opens a call, if there is one. It may also follow prose."""
        if isinstance(first, str):
            self._openers = {vocabulary.encode_text(space + first)[0] for space in ("", " ")}
        else:
            self._openers = set() if first is None else {first}

    def calls(self, step: Step) -> Branch:
        return self._calls([*map(_decodable, step.enabled)], step.max_calls)

    def _calls(self, tools: list[Tool], max_calls: int) -> Branch:
        syntax = self._family.syntax
        return Branch(CALLS, grammar.calls_grammar(tools, syntax, max_calls, self._vocabulary))

    def branches(self, step: Step) -> list[Branch]:
        if step.mode == "required" and not step.may_decline:
            return [self.calls(step)]
        may_call = step.mode != "disallowed"
        enabled = step.enabled
        if self._family.leanings.unfinished > 0 and (waiting := _asked_for_but_uncalled(step)):
            # The push is for those tools alone. Repeating a call remains as the way to say "done".
            called = {entry.name for entry in _results(step)}
            enabled = [tool for tool in enabled if tool in waiting or tool.name in called]
        tools = [*map(_decodable, enabled)]
        branches = [self._calls(tools, step.max_calls)] if may_call else []
        if step.schema and not step.may_decline:
            return [*branches, Branch(ANSWER, grammar.answer_grammar(step.schema.shape))]
        if may_call:
            branches.append(Branch(CALLS, grammar.bare_calls_grammar(tools, step.max_calls)))
        then = self.call_token if may_call else None
        wary = not may_call or bool(_results(step))
        prose = grammar.prose_grammar(step.tools, self._family.syntax, wary=wary, then=then)
        if step.may_decline:  # starting to talk says that no tool is needed
            return [*branches, Branch(DECLINED, prose, is_json=False, ends_when_chosen=True)]
        return [*branches, Branch(PROSE, prose, is_json=False)]

    def first_bias(self, step: Step) -> dict[int, float]:
        leanings = self._family.leanings
        if step.mode == "allowed" and _results(step):
            bias = leanings.unfinished if _asked_for_but_uncalled(step) else leanings.after_results
        elif step.mode == "allowed" or step.may_decline:
            kinds = {type(entry) for entry in step.entries}
            bias = leanings.explicit if step.may_decline else leanings.auto
            bias += leanings.instructed * bool(step.instructions)
            bias += leanings.after_talk * (Answer in kinds and Calls not in kinds)
        else:
            bias = 0
        return dict.fromkeys(self._openers, bias) if bias else {}


def _decodable(tool: Tool) -> Tool:
    """One schema that the decoder cannot compile must not take the other tools down with it."""
    if not (objection := _objection(grammar.answer_grammar(tool.parameters.shape))):
        return tool
    logger.warning("%s: its arguments are only checked afterwards: %s", tool.name, objection)
    return Tool(tool.name, tool.description, {"additionalProperties": True})


@functools.lru_cache(maxsize=256)
def _objection(lark: str) -> str:
    return LLMatcher.validate_grammar(lark, limits=LIMITS).partition("\n")[0]


def _results(step: Step) -> list[Output]:
    return [entry for entry in current_turn(step.entries) if isinstance(entry, Output)]


def _asked_for_but_uncalled(step: Step) -> list[Tool]:
    """After a result: the uncalled tools for which the prompt holds each telling word of the name.

    At that point a small model's first token says little about whether it is done.
    """
    called = {result.name for result in _results(step)}
    turn = current_turn(step.entries) if called else ()
    prompt = " ".join(entry.text for entry in turn if isinstance(entry, Prompt)).lower()

    def is_asked_for(name: str) -> bool:
        words = {word.lower() for word in _WORD.findall(name)} - _LOOKING_UP
        return bool(words) and all(word.removesuffix("s") in prompt for word in words)

    return [tool for tool in step.enabled if tool.name not in called and is_asked_for(tool.name)]
