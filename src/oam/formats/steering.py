"""What a step lets the model write, and which way its first token is pushed."""

import functools
import logging
from collections.abc import Callable

import numpy as np
from llguidance import LLMatcher

from oam.core.transcript import Output, current_turn, rounds_so_far
from oam.engine.constraint import LIMITS
from oam.engine.request import Branch, Lean
from oam.engine.runner import Logits
from oam.engine.vocabulary import Vocabulary
from oam.formats import grammar
from oam.formats.chains import awaited
from oam.formats.evidence import Evidence
from oam.formats.family import Family
from oam.formats.readout import Readout, cues
from oam.formats.step import Step
from oam.tools.tool import Tool

logger = logging.getLogger("oam")

CALLS, ANSWER, PROSE, DECLINED = "calls", "answer", "prose", "declined"
_SHARPNESS = 2
"""A readout's log-odds, in nats of margin: a sampled first token should seldom overrule it."""


class Steering:
    def __init__(
        self, family: Family, vocabulary: Vocabulary, readout: Readout | None = None
    ) -> None:
        self._family = family
        self._readout = readout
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
        tools = [*map(_decodable, self._awaited(step) or step.enabled)]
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

    def lean(self, step: Step) -> Lean | None:
        if step.mode == "disallowed":
            return None
        opening = self._opening(step)
        before_name = (self._family.syntax.opens + '{"name": "').encode()

        def lean(output: bytes, logits: Logits) -> None:
            if opening and not output:
                opening(logits)
            elif self._family.leanings.named and output.startswith(before_name):
                self._favour_names(step, output.removeprefix(before_name), logits)

        return lean

    def _favour_names(self, step: Step, begun: bytes, logits: Logits) -> None:
        """Towards the tools that the request names, and away from the habit of taking the first."""
        tools = [tool for tool in step.enabled if tool.name.encode().startswith(begun)]
        leanings, evidence, biases = self._family.leanings, Evidence(step), dict[int, float]()
        for tool in tools if len(tools) > 1 else ():
            token = self._vocabulary.encode_text(tool.name[len(begun) :] + '",')[0]
            bias = leanings.named * evidence.name_share(tool)
            bias += leanings.first_listed * (tool is step.tools[0])
            biases[token] = max(bias, biases.get(token, bias))
        for token, bias in biases.items():
            logits[token] += bias

    def _opening(self, step: Step) -> Callable[[Logits], None] | None:
        """How the first token's logits are changed, where both a call and words may follow."""
        leanings, readout, openers = self._family.leanings, self._readout, [*self._openers]
        if step.mode == "allowed" and _results(step):
            readout = None
            bias = leanings.after_results * rounds_so_far(step.entries)
            bias = leanings.unfinished if self._awaited(step) else bias
        elif step.mode == "allowed" or step.may_decline:
            bias = leanings.explicit * step.may_decline
            if step.schema and not step.may_decline:  # the readout weighs a call against words
                readout = None
        else:
            return None
        known = cues(step) if readout else []

        def lean(logits: Logits) -> None:
            if readout:
                margin = _SHARPNESS * (readout.log_odds(logits, known) + bias)
                best = max(openers, key=lambda token: logits[token])
                logits[openers] = -np.inf
                logits[best] = logits.max() + margin
            else:
                logits[openers] += bias

        return lean

    def _awaited(self, step: Step) -> list[Tool]:
        return awaited(step) if self._family.needs_review else []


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
