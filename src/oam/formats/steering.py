"""What a step lets the model write, and which way its first token is pushed."""

import math

from oam.core.transcript import Output, current_turn
from oam.engine.request import Branch
from oam.engine.vocabulary import Vocabulary
from oam.formats import grammar
from oam.formats.family import Family
from oam.formats.step import Step

CALLS, ANSWER, PROSE, DECLINED = "calls", "answer", "prose", "declined"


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
        syntax = self._family.syntax
        return Branch(
            CALLS, grammar.calls_grammar(step.enabled, syntax, step.max_calls, self._vocabulary)
        )

    def branches(self, step: Step) -> list[Branch]:
        if step.mode == "required" and not step.may_decline:
            return [self.calls(step)]
        may_call = step.mode != "disallowed"
        branches = [self.calls(step)] if may_call else []
        if step.schema and not step.may_decline:
            return [*branches, Branch(ANSWER, grammar.answer_grammar(step.schema.shape))]
        if may_call:
            branches.append(Branch(CALLS, grammar.bare_calls_grammar(step.enabled, step.max_calls)))
        then = self.call_token if may_call else None
        prose = grammar.prose_grammar(step.tools, self._family.syntax, self._vocabulary, then=then)
        if step.may_decline:  # starting to talk says that no tool is needed
            return [*branches, Branch(DECLINED, prose, is_json=False, ends_when_chosen=True)]
        return [*branches, Branch(PROSE, prose, is_json=False)]

    def first_bias(self, step: Step) -> dict[int, float]:
        leanings = self._family.leanings
        has_results = any(isinstance(entry, Output) for entry in current_turn(step.entries))
        if step.mode == "disallowed":
            # Barred from its marker alone, a model that wants to call writes one like it.
            bias = -math.inf if has_results and not step.schema else 0
        elif step.mode == "required":
            bias = leanings.explicit if step.may_decline else 0
        else:
            bias = leanings.after_results if has_results else leanings.auto
        return dict.fromkeys(self._openers, bias) if bias else {}
