"""What the engine is asked for a step: its branches, its sampling and its logit bias."""

from collections.abc import Mapping

from msgspec.structs import replace

from oam.core.errors import OamError
from oam.core.events import Usage
from oam.core.sampling import GREEDY, Sampling
from oam.decoding.branches import Branches
from oam.decoding.call_bias import CallBias, FirstTokenBias, Situation
from oam.engine.request import LogitBias, Request
from oam.engine.vocabulary import Vocabulary
from oam.families.format import Format
from oam.families.step import Step
from oam.families.thinking import Thinking
from oam.models.local import envelope
from oam.models.local.input import Input
from oam.models.local.output import OutputReader
from oam.models.local.thought import ThoughtReader

_RETRY_SAMPLING = Sampling(temperature=0.7, top_p=0.95)
_ROOM_AFTER_A_THOUGHT = 256


class RequestWriter:
    def __init__(
        self,
        format_: Format,
        vocabulary: Vocabulary,
        biases: Mapping[Situation, CallBias],
        window: int,
    ) -> None:
        self._format = format_
        self._vocabulary = vocabulary
        self._biases = biases
        self._window = window
        self._branches = Branches(format_, vocabulary)
        self._envelope_tokens = len(vocabulary.encode_text(envelope.OPENS + envelope.CLOSES))
        self.call_openers = self._branches.openers

    def bias(self, step: Step) -> FirstTokenBias | None:
        """None where the step leaves no choice between a call and words."""
        if step.mode != "allowed" and not step.may_decline:
            return None
        # A profile's biases are fitted without a thought, and would overrule what one concludes.
        biases = {} if self._format.thought_budget(step) else self._biases
        return FirstTokenBias(step, biases, self.call_openers)

    def first(self, step: Step, prompt: Input, bias: LogitBias | None) -> Request:
        """For the reply, as if no thought came before it."""
        self._check_tokens(step.sampling)
        room = self._window - prompt.size
        markup_tokens = self._envelope_tokens if envelope.needs_an_envelope(step) else 0
        json_sampling, prose_sampling = self._samplings(step)
        request = Request(
            prompt=prompt.tokens,
            branches=self._branches.at_the_start(envelope.enveloped(step)),
            max_tokens=min((step.max_tokens or room) + markup_tokens, room),
            json_sampling=json_sampling,
            prose_sampling=prose_sampling,
            first_token_bias=bias,
            top_logprobs=step.top_logprobs,
            scores_forced_tokens=step.scores_forced_tokens,
            tiles=prompt.tiles,
        )
        if step.prefill or (step.raw and not step.schema):  # the words have begun
            words = self._branches.after_a_prefill(step)
            return replace(request, branches=[words], first_token_bias=None)
        return request

    def thought(self, step: Step, first: Request, thinking: Thinking) -> Request:
        """Whatever its budget, a thought leaves room for the reply."""
        room = max(first.max_tokens // 2, first.max_tokens - _ROOM_AFTER_A_THOUGHT)
        return replace(
            first,
            branches=[self._branches.thought(thinking.closes)],
            max_tokens=min(self._format.thought_budget(step), room),
            first_token_bias=None,
            top_logprobs=None,
        )

    def after_a_thought(self, step: Step, first: Request, thought: ThoughtReader) -> Request:
        opens = self._format.answer_opens if step.mode == "disallowed" else ""
        prompt = [*first.prompt, *thought.closed(opens)]
        room = min(first.max_tokens - thought.usage.output_tokens, self._window - len(prompt))
        return replace(first, prompt=prompt, max_tokens=max(0, room))

    def reader(self, step: Step, spent: Usage) -> OutputReader:
        may_call = step.mode != "disallowed"
        opens, closes = self._format.answer_opens if may_call and not step.prefill else "", ""
        if envelope.needs_an_envelope(step):
            opens, closes = opens + envelope.OPENS, envelope.CLOSES
        return OutputReader(
            self._vocabulary,
            spent,
            opens=opens,
            closes=closes,
            call_token=self._branches.call_token if may_call else None,
            call_starts=self._branches.call_starts(step),
            follows_a_thought=bool(self._format.thought_budget(step)),
            follows_a_prefill=bool(step.prefill or step.raw),
        )

    def after_prose(self, step: Step, first: Request, output: OutputReader) -> Request:
        """The model has begun a call in its prose. It goes on with that, or else in words."""
        spoken = self._vocabulary.encode_text(output.written)
        request = replace(
            first,
            prompt=[*first.prompt, *spoken],
            max_tokens=max(0, first.max_tokens - max(len(spoken), output.token_count)),
            first_token_bias=None,
        )
        if step.mode == "disallowed":
            words = self._branches.in_place_of_a_call(step, output.call_start)
            return replace(request, branches=[words])
        return replace(request, branches=self._branches.once_a_call_has_begun(step))

    def after_an_unknown_tool(self, step: Step, last: Request, output: OutputReader) -> Request:
        """No tool that it has can do what the model wanted, so it answers in words."""
        has_spoken = bool(step.prefill or output.written)
        words = self._branches.in_place_of_an_unknown_tool(step, has_spoken=has_spoken)
        return replace(last, branches=[words], first_token_bias=None)

    def _check_tokens(self, sampling: Sampling) -> None:
        count = len(self._vocabulary.pieces)
        for token, _ in sampling.logit_bias:
            if token >= count:
                problem = f"this model has no token {token}; its ids end at {count - 1}"
                raise OamError("invalid_request", f"logit_bias: {problem}")

    def _samplings(self, step: Step) -> tuple[Sampling, Sampling]:
        """For JSON, and for prose."""
        given, usual = step.sampling, self._format.family.prose_sampling
        for_prose = _completed(given, usual)
        if given.is_set:
            return for_prose, for_prose
        # Greedy decoding would only write a refused answer again.
        return _completed(given, _RETRY_SAMPLING if step.rejection else GREEDY), for_prose


def _completed(given: Sampling, defaults: Sampling) -> Sampling:
    return replace(
        given,
        temperature=defaults.temperature if given.temperature is None else given.temperature,
        top_p=defaults.top_p if given.top_p is None else given.top_p,
        top_k=defaults.top_k if given.top_k is None else given.top_k,
    )
