"""How a model is made to think, learned from its chat template."""

from msgspec import Struct

from oam.families.known import THINKING_MARKERS, THOUGHT_CHANNELS
from oam.families.probes import QUESTION
from oam.families.template import ChatTemplate, message

_SWITCH = "/think"


class Thinking(Struct, frozen=True, kw_only=True):
    template: ChatTemplate
    """With thinking turned on."""
    opens: str
    """A thought's marker, with the white space around it."""
    closes: str
    after: str
    """From `closes` to the point at which an answer and a call part ways."""
    obeys_switch: bool
    """The template takes `/think` and `/no_think` in the instructions as its switch."""

    def opened(self, prompt: str) -> str:
        """Some templates open the thought themselves, and some leave that to the model."""
        return prompt if prompt.rstrip().endswith(self.opens.strip()) else prompt + self.opens

    def is_asked_for_in(self, instructions: str) -> bool:
        return self.obeys_switch and _SWITCH in instructions and _SWITCH in instructions.split()


def learn_thinking(off: ChatTemplate, reply_lead: str, answer_opens: str) -> Thinking | None:
    """None unless a thought shows in a past reply, or an empty one in the generation prompt.

    A marker in the template's source is no proof: some only strip thoughts from the history.
    """
    on = off.thinking()
    header = _after_the_question(on.try_render([QUESTION]))
    reply = message("assistant", "ANSWER") | {"reasoning_content": "THOUGHT", "thinking": "THOUGHT"}
    past = _after_the_question(on.try_render([QUESTION, reply], add_generation_prompt=False))
    if "THOUGHT" in past:
        example = past.partition("ANSWER")[0].removesuffix(answer_opens)
    else:
        example = _after_the_question(off.try_render([QUESTION])) + reply_lead
    switched_off = on.try_render([message("system", "/no_think"), QUESTION])
    for opens, closes in (*THINKING_MARKERS, *THOUGHT_CHANNELS):
        before, is_opened, rest = example.partition(opens)
        inside, is_closed, after = rest.partition(closes)
        if header and is_opened and is_closed:
            lead = before.removeprefix(header) if before.startswith(header) else ""
            return Thinking(
                template=on,
                opens=lead + opens + "\n" * inside.startswith("\n"),
                closes=closes,
                after=after,
                obeys_switch=closes in _after_the_question(switched_off),
            )
    return None


def _after_the_question(text: str) -> str:
    return text.rpartition("QUESTION")[2]
