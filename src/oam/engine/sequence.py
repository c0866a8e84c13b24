"""One request while it runs: its tokens, and how the next one is chosen."""

from collections import Counter
from collections.abc import Callable

import numpy as np

from oam.core.events import TokenScore
from oam.engine.constraint import Constraint
from oam.engine.drafts import Drafter, Guess
from oam.engine.request import Ending, Finish, Piece, Request, Techniques
from oam.engine.runaway import Runaway
from oam.engine.runner import Logits
from oam.engine.sampler import Sampler, bias_vector, penalized, scored
from oam.engine.vocabulary import Vocabulary

Report = Callable[[Piece | Finish | Exception], None]


class Sequence:
    """Compiles its grammars when made, so make it off the engine's thread."""

    def __init__(
        self, request: Request, vocabulary: Vocabulary, techniques: Techniques, report: Report
    ) -> None:
        self.tokens = list(request.prompt)
        self.tiles = request.tiles
        self.has_sampled = False
        self.is_done = False
        self._report = report
        self._request = request
        self._vocabulary = vocabulary
        # A token that is jumped over has no logits to score it by.
        scores_all = request.top_logprobs is not None and request.scores_forced_tokens
        self._jumps = techniques.jump_forward and not scores_all
        self._drafts = techniques.drafts
        self._reuses = techniques.prefix_cache
        self._scores: list[TokenScore] = []
        self._counts: Counter[int] = Counter()
        self._constraint = Constraint(request.branches, vocabulary)
        self._json_sampler = Sampler(request.json_sampling)
        self._prose_sampler = Sampler(request.prose_sampling)
        self._bias: Logits | None = None
        words = [token for token in request.prompt if token >= 0]
        self._drafter = Drafter(vocabulary, words)
        self._runaway = Runaway(request.prompt)
        self._reported = len(request.prompt)
        self._cached_tokens: int | None = None
        self._ended = False
        self._is_endless = False
        self._jump_forward()

    @property
    def room(self) -> int:
        """How many more tokens the output may take."""
        return self._request.max_tokens - (len(self.tokens) - len(self._request.prompt))

    @property
    def reusable(self) -> list[int]:
        """What may come from a cache. One token stays unread: the next needs fresh logits."""
        return self.tokens[:-1] if self._reuses else []

    def note_cached(self, count: int) -> None:
        if self._cached_tokens is None:  # not again after waiting for room
            self._cached_tokens = min(count, len(self._request.prompt))

    def draft(self) -> list[Guess]:
        if not self._drafts:
            return []
        draft = self._drafter.draft(self._constraint, jump_forward=self._jumps)
        return draft[: max(0, self.room - 1)]

    def extend(self, logits: Logits) -> None:
        """Choose a token by the logits that follow `tokens`, and add what it forces."""
        token = self._choose(logits)
        self.has_sampled = True
        if token in self._vocabulary.ends:
            self._constraint.consume(token)
            self._ended = True
        else:
            if (count := self._request.top_logprobs) is not None:
                self._scores.append(scored(token, logits, count, self._vocabulary.pieces))
            self._append(token)
            self._jump_forward()
            if self._constraint.may_be_json:
                self._is_endless = self._runaway.is_endless(self._output, logits)

    @property
    def wants_more(self) -> bool:
        is_over = self.is_done or self._is_whole or self._is_endless
        return self.room > 0 and not is_over

    def flush(self) -> None:
        """Report new output, and the finish if it has come."""
        if self.is_done:
            return
        branch = self._constraint.branch.name
        is_certain = self._constraint.is_decided or not self.wants_more
        start, end = self._reported, len(self.tokens) if is_certain else self._reported
        offset = len(self._request.prompt)
        scores = self._scores[start - offset : end - offset]
        self._report(Piece(branch, self.tokens[start:end], scores, self._cached_tokens or 0))
        self._reported = end
        if not self.wants_more:
            self.is_done = True
            self._report(Finish(branch, self._output, self._ending, self._cached_tokens or 0))

    def fail(self, error: Exception) -> None:
        self.is_done = True
        self._report(error)

    @property
    def _output(self) -> list[int]:
        return self.tokens[len(self._request.prompt) :]

    @property
    def _is_whole(self) -> bool:
        return self._ended or self._constraint.is_complete

    @property
    def _ending(self) -> Ending:
        if self._is_whole:
            return "whole"
        return "endless" if self._is_endless else "token_limit"

    def _append(self, token: int) -> None:
        self._constraint.consume(token)
        self.tokens.append(token)
        self._counts[token] += 1
        self._drafter.follow(token)

    def _jump_forward(self) -> None:
        if self._jumps:
            for token in self._constraint.forced()[: self.room]:
                if self._request.top_logprobs is not None:
                    self._scores.append(TokenScore(self._vocabulary.pieces[token], 0))
                self._append(token)

    def _choose(self, logits: Logits) -> int:
        constraint = self._constraint
        if self._request.first_token_bias and len(self.tokens) == len(self._request.prompt):
            logits = logits.copy()
            self._request.first_token_bias(logits)
        logits = penalized(logits, self._counts, self._request.prose_sampling)
        if self._request.prose_sampling.logit_bias:
            if self._bias is None:
                self._bias = bias_vector(self._request.prose_sampling, len(logits))
            logits = logits + self._bias
        if constraint.may_be_json:
            if forced := constraint.forced():
                return forced[0]
            token = self._draw(self._json_sampler, logits)
            if constraint.leads_to_json(token):
                return token
            constraint.rule_out_json()
            if self._request.json_sampling == self._request.prose_sampling:
                return token
        return self._draw(self._prose_sampler, logits)

    def _draw(self, sampler: Sampler, logits: Logits) -> int:
        # The model's own choice is nearly always allowed, and one check is cheaper than a mask.
        token = sampler.draw(logits)
        if self._constraint.allows(token) and not self._constraint.is_a_stray_space(token):
            return token
        if self._constraint.is_left_by(token):
            return self._vocabulary.ends[0]
        # The model wanted something else altogether, such as a number where a string must open.
        # Among the tokens that open one, its ranking is noise: `"?` may well lead.
        if (plain := self._constraint.plainest(token)) is not None:
            return plain
        lowest = np.finfo(np.float32).min / 2
        return sampler.draw(np.where(self._constraint.mask(), np.fmax(logits, lowest), -np.inf))
