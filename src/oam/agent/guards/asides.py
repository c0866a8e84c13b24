"""Puts a guard's question to the model, apart from the conversation, and remembers the reply."""

import math
from collections import OrderedDict
from collections.abc import Callable
from contextlib import aclosing
from weakref import WeakKeyDictionary

from msgspec import Struct

from oam.core.events import TokenScore, Usage
from oam.core.sampling import GREEDY
from oam.core.transcript import Answer, Entry, Prompt
from oam.families.step import Step
from oam.models.model import Delta, Model

_QUOTED_CHARS = 1200
"""A longer request or result is not asked about: it would take as long to read as the step did."""
_REMEMBERED_REPLIES = 1024
_SCORED_TOKENS = 20


class Question(Struct, frozen=True):
    instructions: str
    examples: tuple[tuple[str, str], ...]
    max_tokens: int


class Reply(Struct, frozen=True):
    text: str = ""
    first_tokens: tuple[TokenScore, ...] = ()
    """The likeliest, where the back end scores them."""

    def log_odds(self, word: str, other: str) -> float:
        """That it begins with the one and not the other. Without scores, its text is certain."""
        if self.first_tokens:
            return self._logprob(word) - self._logprob(other)
        if _begins(self.text, word):
            return math.inf
        return -math.inf if _begins(self.text, other) else 0

    def _logprob(self, word: str) -> float:
        for token in self.first_tokens:
            if _begins(token.data.decode(errors="replace"), word):
                return token.logprob
        return self.first_tokens[-1].logprob


_replies: WeakKeyDictionary[Model, OrderedDict[tuple[Question, str], Reply]] = WeakKeyDictionary()


class Asides:
    """Replies are remembered for as long as the model lives.

    `spend` hears of their tokens, and `on_progress` of every sign of life from the model.
    """

    def __init__(
        self,
        model: Model,
        spend: Callable[[Usage], None],
        on_progress: Callable[[], None] = lambda: None,
    ) -> None:
        self._model = model
        self._spend = spend
        self._on_progress = on_progress

    async def ask(self, question: Question, text: str) -> Reply:
        if len(text) > _QUOTED_CHARS:
            return Reply()
        replies, key = _replies.setdefault(self._model, OrderedDict()), (question, text)
        reply = replies.get(key)
        if reply is None:
            reply = await self._infer(question, text)
        replies[key] = reply
        replies.move_to_end(key)
        if len(replies) > _REMEMBERED_REPLIES:
            replies.popitem(last=False)
        return reply

    async def _infer(self, question: Question, text: str) -> Reply:
        examples: list[Entry] = []
        for asked, answered in question.examples:
            examples += [Prompt(asked), Answer(answered)]
        is_scored = question.max_tokens == 1 and self._model.info.controls_decoding
        step = Step(
            instructions=question.instructions,
            entries=[*examples, Prompt(text)],
            sampling=GREEDY,
            max_tokens=question.max_tokens,
            top_logprobs=_SCORED_TOKENS if is_scored else None,
            is_aside=True,
        )
        if not await self._model.fits(step, self._model.info.context_size - question.max_tokens):
            return Reply()
        written, scores = "", list[TokenScore]()
        async with aclosing(self._model.step(step)) as items:
            async for item in items:
                self._on_progress()
                if isinstance(item, Delta):
                    written += item.text
                    scores += item.scores
                else:
                    self._spend(item.usage)
        return Reply(written, scores[0].alternatives if scores else ())


def _begins(answer: str, word: str) -> bool:
    """One token may hold only the start of the word."""
    start = answer.strip().lower()[: len(word)]
    return len(start) > 1 and word.lower().startswith(start)
