"""The real engine over a runner whose logits are an exact function of the tokens before them."""

import itertools
import json
import re
import zlib
from contextlib import contextmanager

import numpy as np

from oam.engine.engine import Engine
from oam.engine.pass_costs import PassCosts
from oam.engine.prefix_cache import PrefixCache
from oam.engine.prefix_store import MemoryStore
from oam.engine.request import Techniques
from oam.engine.runner import BATCH_TOKENS, MAX_ROWS
from oam.engine.vocabulary import Vocabulary
from oam.families.format import learn_format
from oam.families.template import CHATML
from oam.models.local.model import LocalModel
from oam.models.local.profile import Profile
from oam.models.model import ModelInfo

WORDS = [
    b'{"',
    b'":',
    b' "',
    b'",',
    b'"}',
    b"name",
    b"arguments",
    b" the",
    b"north",
    b"gate",
    b' ["',
]
MARKERS = [b"<|im_end|>", b"<|im_start|>", b"<tool_call>", b"</tool_call>", b"<think>"]
END = 256 + len(WORDS)
SMOLLM2_TEMPLATE = "{# named SmolLM #}" + CHATML
HEADER = b"<|im_start|>assistant\n"
STEPPED_COSTS = PassCosts((0.032, 0.048, 0.066, 0.053, 0.08, 0.095, 0.11, 0.091), 0.319, 0.002)
FLAT_COSTS = PassCosts((0.01,) * 8, 0.01, 0)
KINDS = {  # of `FakeRunner`
    "attention": {},
    "sliding": {"sliding_window": 32},
    "recurrent": {"can_rewind": False},
}


def vocabulary(*, call_tokens=False):
    pieces = [bytes([byte]) for byte in range(256)] + WORDS + MARKERS[: None if call_tokens else 2]
    ids = {piece: index for index, piece in enumerate(pieces)}
    longest_first = re.compile(b"|".join([*map(re.escape, WORDS), b"."]), re.DOTALL)
    return Vocabulary(
        pieces,
        lambda text: [ids[piece] for piece in longest_first.findall(text)],
        special=set(range(END, len(pieces))),
        ends=[END],
    )


def copying(tokens, width):
    """Noise that leans to printable text, and to what followed the same token before."""
    random = np.random.default_rng(zlib.crc32(np.array(tokens).tobytes()))
    logits = random.normal(0, 3, width).astype(np.float32)
    logits[:32] -= 20
    logits[127:256] -= 20
    if tokens[-1] in tokens[:-1]:
        logits[tokens[len(tokens) - 1 - tokens[-2::-1].index(tokens[-1])]] += 9
    return logits


def intending(words, *texts):
    """A model that writes the first of `texts` that it is allowed to, and then ends."""
    goals = [[*words.encode_prompt(text), END] for text in texts]

    def logits(tokens, width):
        written = b"".join(words.pieces[token] for token in tokens).rpartition(HEADER)[2]
        row = np.zeros(width, np.float32)
        row[END] = 1
        for rank, goal in reversed([*enumerate(goals)]):
            rest = b"".join(words.pieces[token] for token in goal)
            if rest.startswith(written):
                for token, piece in enumerate(words.pieces):
                    if rest[len(written) :].startswith(piece):
                        row[token] = 60 - 10 * rank + len(piece) / 100
        return row

    return logits


def in_turn(words, *replies):
    """A model that writes the next of `replies` for each reply that its prompt holds."""
    models = [intending(words, reply) for reply in replies]

    def logits(tokens, width):
        earlier = b"".join(words.pieces[token] for token in tokens).count(HEADER) - 1
        return models[min(earlier, len(models) - 1)](tokens, width)

    return logits


class FakeRunner:
    """Fails on whatever llama.cpp would refuse, or would get wrong without a word."""

    def __init__(self, width, logits=copying, slots=4, can_rewind=True, sliding_window=0):
        self.slots, self.can_rewind, self.sliding_window = slots, can_rewind, sliding_window
        self.has_prefill_kernels = False
        self.width, self.logits = width, logits
        self.passes = []
        self.prefill_sizes = []
        self.most_cells = 0
        self._new_cell = itertools.count()
        self.close()

    def close(self):
        self.held = [[] for _ in range(self.slots)]
        self.cells = 0
        self._cells_of = [[] for _ in range(self.slots)]
        self._first = [0] * self.slots  # of the positions that a sliding window's layers hold
        self._recurrent_at = [0] * self.slots

    def reserve(self, cells):
        self.cells = max(self.cells, cells)

    def decode(self, spans, for_prefill=False):
        if for_prefill:
            self.prefill_sizes.append(sum(len(span.tokens) for span in spans))
        assert sum(len(span.tokens) for span in spans) <= BATCH_TOKENS
        assert sum(len(span.rows) for span in spans) <= MAX_ROWS
        self.passes.append(spans)
        for span in spans:
            assert span.tokens and span.start == len(self.held[span.slot])
            assert self._is_whole(span.slot)
            self._append(span.slot, span.tokens)
        if len(spans) > 1:  # sequences that run together overwrite what has left their windows
            for span in spans:
                self._first[span.slot] = self._window_start(span.start)
        self.most_cells = max(self.most_cells, self._used_cells())
        return [
            {at: self.logits(self.held[span.slot][: at + 1], self.width) for at in span.rows}
            for span in spans
        ]

    def truncate(self, slot, length):
        del self.held[slot][length:], self._cells_of[slot][length:]
        if length == 0:
            self._first[slot] = self._recurrent_at[slot] = 0
        assert self._is_whole(slot)

    def first_position(self, slot):
        return self._first[slot]

    def checkpoint(self, slot):
        assert self._is_whole(slot)
        return np.array([zlib.crc32(np.array(self.held[slot]).tobytes())]).view(np.uint8)

    def rewind(self, slot, length, checkpoint):
        self._first[slot], self._recurrent_at[slot] = self._window_start(length - 1), length
        self.truncate(slot, length)
        assert checkpoint.tobytes() == self.checkpoint(slot).tobytes()

    def copy(self, source, target, length):
        assert not self.held[target]
        self.held[target] = self.held[source][:length]
        self._cells_of[target] = self._cells_of[source][:length]
        self._first[target] = self._first[source]
        self._recurrent_at[target] = self._recurrent_at[source]

    def save(self, slot):
        assert self._is_whole(slot)
        first = max(self._first[slot], self._window_start(len(self.held[slot]) - 1))
        return np.array([first, *self.held[slot]], np.int32).view(np.uint8)

    def restore(self, slot, state):
        assert not self.held[slot]
        if state.size % 4:
            return False
        self._first[slot], *tokens = np.frombuffer(state.tobytes(), np.int32).tolist()
        self._append(slot, tokens)
        return True

    def _append(self, slot, tokens):
        self.held[slot] += tokens
        self._cells_of[slot] += itertools.islice(self._new_cell, len(tokens))
        self._recurrent_at[slot] = len(self.held[slot])
        assert self._used_cells() <= self.cells

    def _used_cells(self):
        return len(set().union(*self._cells_of))

    def _window_start(self, position):
        return max(0, position - self.sliding_window + 1) if self.sliding_window else 0

    def _is_whole(self, slot):
        """Every layer holds what the next token needs."""
        length = len(self.held[slot])
        is_in_step = self.can_rewind or self._recurrent_at[slot] == length
        return is_in_step and self._first[slot] <= self._window_start(length)


@contextmanager
def fake_engine(
    runner, words, *, fast=True, costs=STEPPED_COSTS, capacity=8192, memory_bytes=10**6, disk=None
):
    cache = PrefixCache(runner, MemoryStore(memory_bytes), disk, words.ends)
    costs = costs if fast else FLAT_COSTS
    engine = Engine(runner, words, cache, costs, capacity, Techniques(fast, fast, fast))
    try:
        yield engine
    finally:
        engine.close()


@contextmanager
def model_that_writes(
    *texts, template=SMOLLM2_TEMPLATE, call_tokens=False, profile=None, wishes=intending
):
    words = vocabulary(call_tokens=call_tokens)
    runner = FakeRunner(len(words.pieces), wishes(words, *texts))
    with fake_engine(runner, words) as engine:
        info = ModelInfo("fake", 8192, controls_decoding=True)
        profile = profile or Profile(listing="signatures")
        yield LocalModel(info, engine, words, learn_format(template, words), profile, lambda: None)


def model_that_replies(*replies, **options):
    return model_that_writes(*replies, wishes=in_turn, **options)


def tagged(*calls):
    """A round in SmolLM2's syntax. Each call is a name and its arguments."""
    listed = [{"name": name, "arguments": arguments} for name, arguments in calls]
    return f"<tool_call>{json.dumps(listed, ensure_ascii=False)}</tool_call>"
