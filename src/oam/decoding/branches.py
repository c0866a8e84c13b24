"""The forms that a step's output may take. They run side by side until the model picks one."""

import logging
from collections.abc import Sequence
from os.path import commonprefix

from oam.decoding import grammar
from oam.decoding.call_bias import Openers
from oam.decoding.lark import Rules, objection
from oam.engine.request import Branch
from oam.engine.vocabulary import Vocabulary
from oam.families.format import Format
from oam.families.known import BARE_JSON
from oam.families.step import Step
from oam.families.syntax import CallSyntax
from oam.tools.tool import Tool

logger = logging.getLogger("oam")

CALLS, ANSWER, PROSE, DECLINED = "calls", "answer", "prose", "declined"
THOUGHT = "thought"
UNKNOWN_TOOL = "unknown tool"
"""The model calls a tool that is not there. Held to the real names, it would swap in another."""


class Branches:
    def __init__(self, format_: Format, vocabulary: Vocabulary) -> None:
        self._format = format_
        self._vocabulary = vocabulary
        self._own = (format_.syntax, *format_.family.other_syntaxes)
        self._answer_opens = Rules(vocabulary).markup(format_.answer_opens)
        first = next(vocabulary.split(format_.syntax.opens))
        self.call_token = first if isinstance(first, int) else None
        """The special token that opens a call, if there is one. It may also follow prose."""
        usual = [first] if isinstance(first, int) else self._first_tokens(first)
        self.openers = Openers(usual, bare=self._first_tokens("{", BARE_JSON[0].opens))

    def thought(self, closes: str) -> Branch:
        """A model that goes straight on to a call, or ends its turn, has finished thinking too."""
        last = [*self._vocabulary.split(closes), self.call_token]
        tokens = [token for token in last if isinstance(token, int)]
        return Branch(THOUGHT, grammar.thought_grammar(tokens), is_json=False)

    def at_the_start(self, step: Step) -> list[Branch]:
        if step.mode == "disallowed":  # the prompt holds what an answer opens with
            if step.schema:
                return [Branch(ANSWER, grammar.answer_grammar(step.schema.shape))]
            prose = grammar.prose_grammar(not_starting=self._spaced(self._format.thought_opens))
            return [Branch(PROSE, prose, is_json=False)]
        tools = [*map(_decodable, step.enabled)]
        if step.mode == "required" and not step.may_decline:
            return [self._calls(tools, self._own, step)]
        if step.schema and not step.may_decline:
            answer = Branch(ANSWER, grammar.answer_grammar(step.schema.shape, self._answer_opens))
            return [self._calls(tools, self._own, step), answer]
        usual = self._calls(tools, self._own[:1], step)
        unusual = self._calls(tools, self._format.syntaxes[1:], step)
        taken = [*self._format.thought_opens, *self.call_starts(step)]
        # Where a call and a result open alike, the model would go on to make up the result.
        openings = [self._format.syntax.marker, self._format.family.result]
        shared = commonprefix(openings)  # noqa: RUF071 (these are texts, not paths)
        if shared and self.call_token is None:
            taken.append(shared)
        prose = grammar.prose_grammar(
            opens=self._answer_opens,
            not_starting=self._spaced(taken),
            not_calling=BARE_JSON,
            last_token=self.call_token,
        )
        calls = [usual, unusual, self._unknown_tool(self._format.syntaxes, step)]
        if step.may_decline:  # starting to talk says that no tool is needed
            return [*calls, Branch(DECLINED, prose, is_json=False, ends_when_chosen=True)]
        return [*calls, Branch(PROSE, prose, is_json=False)]

    def after_a_prefill(self, step: Step) -> Branch:
        """Any words or none, since what has been begun may be whole. A call may follow them."""
        last = [] if step.mode == "disallowed" or self.call_token is None else [self.call_token]
        return Branch(PROSE, grammar.thought_grammar(last), is_json=False)

    def in_place_of_an_unknown_tool(self, step: Step, *, has_spoken: bool) -> Branch:
        """Words that begin like no call, also after white space."""
        starts = {syntax.opens[0] for syntax in self._format.syntaxes}
        taken = [*sorted(starts), *self._format.thought_opens]
        prose = grammar.prose_grammar(
            opens="" if has_spoken else self._answer_opens,
            not_starting=[space + text for space in ("", " ", "\n", "\n\n") for text in taken],
            not_holding=[*self.call_starts(step), BARE_JSON[0].opens],
        )
        return Branch(PROSE, prose, is_json=False)

    def call_starts(self, step: Step) -> list[str]:
        """Texts by which prose turns into a call. Where `call_token` does that, there is none."""
        syntax = self._format.syntax
        if not step.tools:
            return []
        bare = _bare_starts(step.tools) if step.mode == "disallowed" else []
        if self.call_token is not None:
            return bare
        if syntax.marker:
            return [syntax.marker, *bare]
        name_end = syntax.arguments.write({})[:1]
        return [syntax.opens + tool.name + name_end for tool in step.tools] + bare

    def once_a_call_has_begun(self, step: Step) -> list[Branch]:
        calls = self._calls([*map(_decodable, step.enabled)], self._own[:1], step)
        return [calls, self._unknown_tool(self._own[:1], step)]

    def in_place_of_a_call(self, step: Step, begun: str) -> Branch:
        """Barred from its marker alone, a model that wants to call writes something like it."""
        prose = grammar.prose_grammar(
            not_starting=[begun[0], *self._format.thought_opens], not_holding=self.call_starts(step)
        )
        return Branch(PROSE, prose, is_json=False)

    def _first_tokens(self, *texts: str) -> list[int]:
        return sorted({self._vocabulary.encode_text(start)[0] for start in self._spaced(texts)})

    def _spaced(self, starts: Sequence[str]) -> list[str]:
        """With the space that SentencePiece may put first."""
        if self._vocabulary.adds_space:
            return [*starts, *(" " + start for start in starts)]
        return list(starts)

    def _unknown_tool(self, syntaxes: Sequence[CallSyntax], step: Step) -> Branch:
        names = [tool.name for tool in step.enabled]
        start = grammar.unknown_tool_grammar(names, syntaxes, self._vocabulary)
        return Branch(UNKNOWN_TOOL, start, ends_when_chosen=True)

    def _calls(self, tools: Sequence[Tool], syntaxes: Sequence[CallSyntax], step: Step) -> Branch:
        calls = grammar.calls_grammar(tools, syntaxes, step.max_calls, self._vocabulary)
        return Branch(CALLS, calls, ends_when_left=True)


def _bare_starts(tools: Sequence[Tool]) -> list[str]:
    openings = dict.fromkeys(syntax.opens for syntax in BARE_JSON)
    return [f'{opens}{tool.name}"' for opens in openings for tool in tools]


def _decodable(tool: Tool) -> Tool:
    """One schema that the decoder cannot compile must not take the other tools down with it."""
    problem = objection(grammar.answer_grammar(tool.parameters.shape))
    if not problem:
        return tool
    logger.warning("%s: its arguments are only checked afterwards: %s", tool.name, problem)
    return Tool(tool.name, tool.description, {"additionalProperties": True})
