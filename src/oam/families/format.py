"""A model's format: what its template shows under probes, completed by its family's data."""

from collections.abc import Sequence

from msgspec import Struct

from oam.core.json import JSONObject, spaced
from oam.core.thinking import DEFAULT_BUDGET
from oam.engine.vocabulary import Vocabulary
from oam.families.family import OUR_RESULT, Family
from oam.families.known import BARE_JSON, EACH_IN_TAGS, THINKING_MARKERS, family_of
from oam.families.probes import DEFINITIONS, QUESTION, Replies, learned_syntax, probe_call
from oam.families.step import Step
from oam.families.syntax import CallSyntax
from oam.families.template import CHATML, ChatTemplate, calls_message, message, result_message
from oam.families.thinking import Thinking, learn_thinking
from oam.tools.tool import Tool

_SYSTEM = message("system", "INSTRUCTIONS")
STAND_IN = Tool("stand_in", "Its place is taken by signatures.").definition
"""Handed to a template in place of the tools, to mark where they are listed."""


class Format(Struct, frozen=True, kw_only=True):
    template: ChatTemplate
    family: Family
    syntax: CallSyntax
    is_own_syntax: bool
    """The model was trained on it. If not, we ask for it in our own words."""
    lists_tools: bool
    stand_in_text: str
    """How the template spells `STAND_IN`; empty if it rewrites tools in a notation of its own."""
    renders_calls: bool
    renders_words_with_calls: bool
    renders_results: bool
    has_system_role: bool
    reply_lead: str
    """Follows the generation prompt, so that the model replies without thinking."""
    answer_opens: str
    thought_opens: tuple[str, ...]
    thinking: Thinking | None
    """None for a model that cannot think."""
    markup: str
    """Holds every marker that has a meaning in this format."""

    @property
    def syntaxes(self) -> tuple[CallSyntax, ...]:
        """All that are taken as calls, the model's usual one first."""
        return tuple(dict.fromkeys((self.syntax, *self.family.other_syntaxes, *BARE_JSON)))

    @property
    def takes_signatures(self) -> bool:
        return not self.lists_tools or bool(self.stand_in_text)

    def thought_budget(self, step: Step) -> int:
        """0 for a step that does not think."""
        if not self.thinking:
            return 0
        if step.thought_budget is None:
            return DEFAULT_BUDGET if self.thinking.is_asked_for_in(step.instructions) else 0
        return step.thought_budget

    @property
    def name(self) -> str:
        if not self.is_own_syntax:
            return f"oam's own wording: {self.syntax.name}"
        return f"{self.family.name or 'learned from the template'}: {self.syntax.name}"


def learn_format(source: str | None, vocabulary: Vocabulary) -> Format:
    """Raises `TemplateFailed` for a template that cannot render even one question."""
    ends = [vocabulary.text(token) for token in vocabulary.ends]
    begin = "" if vocabulary.begin is None else vocabulary.text(vocabulary.begin)
    template = ChatTemplate(source or CHATML, begin, ends[0])
    family, replies = family_of(template.source), Replies(template, ends)
    thinking = [pair for pair in THINKING_MARKERS if pair[1] in template.source]
    reply_lead = family.empty_thought or _reply_lead(template, replies, thinking)
    learned = learned_syntax(replies)

    call = probe_call({})
    round_ = [QUESTION, calls_message([call]), result_message(call, "RESULT")]
    has_system_role = "INSTRUCTIONS" in (
        template.try_render([_SYSTEM, *round_], DEFINITIONS)
        or template.try_render([_SYSTEM, QUESTION])
    )
    system = [_SYSTEM] if has_system_role else []
    listed = template.try_render([*system, QUESTION], [STAND_IN])
    lists_tools = STAND_IN["function"]["description"] in listed
    named = EACH_IN_TAGS if lists_tools and EACH_IN_TAGS.marker in listed else None
    own_syntax = learned or family.syntax or named
    syntax = own_syntax or EACH_IN_TAGS
    answer_opens = replies.answer_opens
    if not learned:
        reply_lead, answer_opens = reply_lead + answer_opens, ""  # its calls are answers to it
        round_[1] = message("assistant", syntax.write([call]))
    rendered_round = template.try_render([*system, *round_], DEFINITIONS)
    # A template that knows nothing of tools would take their role for any other word.
    knows_results = (lists_tools or learned is not None) and family.result == OUR_RESULT
    with_words = [QUESTION, calls_message([call], "WORDS"), round_[2]]

    spelled = (s.write([probe_call({"key": "text"})]) for s in (syntax, *family.other_syntaxes))
    worded = family.lead, family.listing, family.result, reply_lead, answer_opens
    answered = template.try_render([*system, QUESTION, message("assistant", "ANSWER"), QUESTION])
    markers = (marker for pair in thinking for marker in pair)
    return Format(
        template=template,
        family=family,
        syntax=syntax,
        is_own_syntax=own_syntax is not None,
        lists_tools=lists_tools,
        stand_in_text=_spelling_in(listed, STAND_IN),
        renders_calls=learned is not None,
        renders_words_with_calls="WORDS" in template.try_render(with_words, DEFINITIONS),
        renders_results="RESULT" in rendered_round and knows_results,
        has_system_role=has_system_role,
        reply_lead=reply_lead,
        answer_opens=answer_opens,
        thought_opens=tuple(opens for opens, _ in thinking),
        thinking=learn_thinking(template, reply_lead, answer_opens),
        markup="\n".join([listed, rendered_round, answered, *spelled, *worded, *markers]),
    )


def _reply_lead(
    template: ChatTemplate, replies: Replies, thinking: Sequence[tuple[str, str]]
) -> str:
    before, _, header = template.render([QUESTION]).rpartition("QUESTION")
    for opens, closes in thinking:
        if opens in header and closes not in header:
            return f"\n{closes}\n\n"
        if opens in before and closes not in header:  # its own system text asks for a thought
            return f"{opens}\n\n{closes}\n\n"
    # A finished exchange shows what else stands between the generation prompt and a reply.
    if replies.start.startswith(header):
        return replies.start.removeprefix(header).rstrip(" ")
    return ""


def _spelling_in(text: str, definition: JSONObject) -> str:
    for listed in (definition, definition["function"]):
        for spelling in (spaced(listed), str(listed)):
            if spelling in text:
                return spelling
    return ""
