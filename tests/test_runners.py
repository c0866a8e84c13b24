"""One contract for every runner: llama.cpp on each architecture, and the fake in each of its kinds.

However a state came about, the logits after it must be those of a fresh read.
"""

import itertools
import random
from asyncio import gather, run
from contextlib import ExitStack

import numpy as np
import pytest
from support.architectures import ARCHITECTURES, ORIGINAL_CONTEXT, SLIDING_WINDOW
from support.fake_engine import KINDS, FakeRunner, fake_engine
from support.noise import byte_model

from oam.engine.disk_store import DiskStore
from oam.engine.llama.library import gpus, quantize
from oam.engine.llama.metadata import read_header
from oam.engine.llama.runner import LlamaRunner
from oam.engine.llama.weights import Weights
from oam.engine.prefix_cache import WORTH_KEEPING, PrefixCache
from oam.engine.prefix_store import MemoryStore
from oam.engine.request import Branch, Request
from oam.engine.runner import BATCH_TOKENS, Span
from oam.engine.sampler import log_probabilities
from oam.engine.vocabulary import Vocabulary

SLOTS, WINDOW, END, TOKENS = 4, 4096, 256, 259
SLIDING = {"gemma2", "gemma3", "gemma4", "gpt-oss", "fake sliding"}
RECURRENT = {"lfm2", "qwen35", "granitehybrid", "fake recurrent"}
TOLERANCE = 0.03
"""Batch size shifts logits slightly. A test below shows that a wrong state shifts them more."""


@pytest.fixture(scope="module", params=[*ARCHITECTURES, *(f"fake {kind}" for kind in KINDS)])
def kind(request):
    return request.param


@pytest.fixture(scope="module")
def new_runner(kind, tmp_path_factory):
    if kind.startswith("fake"):
        yield lambda: FakeRunner(TOKENS, slots=SLOTS, **KINDS[kind.split()[1]])
        return
    path = byte_model(tmp_path_factory.mktemp("runner") / "model.gguf", kind)
    with ExitStack() as stack:
        stack.enter_context(pytest.MonkeyPatch.context()).setenv("OAM_THREADS", "1")
        weights = Weights(path, overrides=read_header(path).steady_rope(WINDOW))
        stack.callback(weights.close)

        def new():
            runner = LlamaRunner(weights, SLOTS, WINDOW)
            stack.callback(runner.close)
            return runner

        yield new


@pytest.fixture
def runner(new_runner):
    runner = new_runner()
    runner.reserve(200)
    return runner


@pytest.fixture(scope="module")
def fresh(new_runner):
    runner = new_runner()
    runner.reserve(WINDOW)

    def logits(tokens):
        runner.truncate(0, 0)
        return read(runner, 0, tokens)

    return logits


def text(length, seed=0):
    return random.Random(seed).choices(range(256), k=length)


def read(runner, slot, tokens, start=0):
    """The logits after `tokens`, of which the slot holds the first `start`."""
    for at in range(start, len(tokens), BATCH_TOKENS):
        part = tokens[at : at + BATCH_TOKENS]
        last = at + len(part) - 1
        (rows,) = runner.decode([Span(slot, at, part, frozenset({last}))])
    return rows[last].copy()


def distance(first, second):
    return np.abs(first - second).max()


def test_it_says_what_it_cannot_rewind(kind, runner):
    assert runner.can_rewind == (kind not in RECURRENT)
    assert runner.sliding_window == (SLIDING_WINDOW if kind in SLIDING else 0)


def test_the_tolerance_tells_states_apart(fresh):
    tokens = text(100)
    assert distance(fresh(tokens), fresh(text(90, 1) + tokens[90:])) > 10 * TOLERANCE


@pytest.mark.parametrize("architecture", ["llama", "gpt-oss", "qwen35"])
def test_a_sequence_may_change_kernels_at_any_pass(tmp_path, architecture):
    quantize(byte_model(tmp_path / "full.gguf", architecture), tmp_path / "small.gguf", "Q4_0")
    with ExitStack() as stack:
        weights = Weights(tmp_path / "small.gguf", gpu_layers=0)
        stack.callback(weights.close)
        runner = LlamaRunner(weights, SLOTS, WINDOW)
        stack.callback(runner.close)
        runner.reserve(200)
        tokens = text(120)
        expected = read(runner, 0, tokens)
        for start, for_prefill in ((0, True), (40, False), (80, True)):
            span = Span(1, start, tokens[start : start + 40], frozenset({119}))
            (rows,) = runner.decode([span], for_prefill=for_prefill)
        assert distance(rows[119], expected) < 3 * TOLERANCE
        assert runner.has_prefill_kernels or gpus()  # a GPU's build does not repack


def test_sequences_in_one_pass_keep_apart(runner, fresh):
    texts = [text(40, 1), text(7, 2), text(60, 3)]
    spans = [Span(slot, 0, t, frozenset({3, len(t) - 1})) for slot, t in enumerate(texts)]
    for tokens, rows in zip(texts, runner.decode(spans), strict=True):
        assert {*rows} == {3, len(tokens) - 1}
        assert all(distance(row, fresh(tokens[: at + 1])) < TOLERANCE for at, row in rows.items())


def test_a_saved_state_goes_on_in_any_slot_of_any_runner(runner, new_runner, fresh):
    tokens, other = text(110), new_runner()
    read(runner, 0, tokens[:100])
    other.reserve(200)
    assert not other.restore(2, runner.save(0)[:-9])
    assert other.restore(2, runner.save(0))
    assert distance(read(other, 2, tokens, 100), fresh(tokens)) < TOLERANCE


def test_a_saved_state_lacks_what_has_left_a_sliding_window(kind, runner):
    read(runner, 0, text(100))
    assert runner.restore(1, runner.save(0))
    if runner.can_rewind:
        assert runner.first_position(0) == 0
        assert runner.first_position(1) == (100 - SLIDING_WINDOW if kind in SLIDING else 0)


def test_an_end_that_is_cut_off_leaves_no_trace(runner, fresh):
    kept = 60 if runner.can_rewind else 0
    tokens = text(100)[:kept] + text(5, 1)
    read(runner, 0, text(100))
    runner.truncate(0, kept)
    assert distance(read(runner, 0, tokens, kept), fresh(tokens)) < TOLERANCE


def test_copies_share_their_cells_and_go_their_own_ways(runner, fresh):
    shared = text(180)
    read(runner, 0, shared)
    for slot in range(1, SLOTS):
        runner.copy(0, slot, len(shared))
    for slot in range(SLOTS):
        tokens = shared + text(5, slot + 1)
        assert distance(read(runner, slot, tokens, len(shared)), fresh(tokens)) < TOLERANCE


def test_a_checkpoint_rewinds_a_restored_state_and_a_copy_of_it(runner, fresh):
    whole, forked = text(125), text(50) + text(5, 1)
    read(runner, 0, whole[:50])
    checkpoint = runner.checkpoint(0)
    read(runner, 0, whole[:120], 50)
    state = runner.save(0)
    runner.truncate(0, 0)
    assert runner.restore(1, state)
    runner.copy(1, 2, 50)
    runner.rewind(2, 50, checkpoint)
    assert distance(read(runner, 2, forked, 50), fresh(forked)) < TOLERANCE
    assert distance(read(runner, 1, whole, 120), fresh(whole)) < TOLERANCE
    runner.rewind(1, 50, checkpoint)
    assert distance(read(runner, 1, forked, 50), fresh(forked)) < TOLERANCE


def test_growing_keeps_every_slot(runner, fresh):
    long, short = text(ORIGINAL_CONTEXT + 100), text(150) + text(5, 1)
    read(runner, 0, long[:150])
    runner.copy(0, 1, 150)
    runner.reserve(len(long) + 5)
    assert distance(read(runner, 1, short, 150), fresh(short)) < TOLERANCE
    assert distance(read(runner, 0, long, 150), fresh(long)) < TOLERANCE


def test_a_closed_runner_starts_afresh(runner, fresh):
    read(runner, 0, text(50))
    runner.close()
    runner.reserve(50)
    assert distance(read(runner, 0, text(50, 1)), fresh(text(50, 1))) < TOLERANCE


def prompts(choose):
    """Conversations that go on, fork, and begin anew after the same instructions."""
    earlier = [[*text(90), END]]
    for seed in itertools.count(1):
        start = choose.choice(earlier[-6:])
        start = start[: choose.choice([len(start), 91, choose.randint(91, len(start))])]
        earlier.append([*start, *text(choose.choice([2, 30, 110]), seed), END, *text(2, seed)])
        yield earlier[-1]


@pytest.mark.parametrize("seed", range(2))
def test_what_the_cache_parks_restores_rewinds_and_grows_equals_a_fresh_read(
    new_runner, fresh, tmp_path, seed
):
    runner, choose = new_runner(), random.Random(seed)
    memory_bytes = 10**8 if seed % 2 else 0  # then only the disk keeps anything
    cache = PrefixCache(runner, MemoryStore(memory_bytes), DiskStore(tmp_path), [END])
    busy = []
    for number, tokens in enumerate(itertools.islice(prompts(choose), 40)):
        slot = cache.acquire(tokens[:-1])
        assert number == 0 or len(slot.tokens) > 91 - WORTH_KEEPING
        for stop in [*sorted(slot.stops), len(tokens)]:
            cache.slots.reserve(stop - len(slot.tokens))
            logits = read(runner, slot.index, tokens[:stop], len(slot.tokens))
            slot.tokens = tokens[:stop]
            cache.checkpoint_if_due(slot)
        assert distance(logits, fresh(tokens)) < TOLERANCE
        busy.append(slot)
        while len(busy) > choose.randrange(SLOTS - 1):
            cache.release(busy.pop(choose.randrange(len(busy))))
        if not memory_bytes:
            cache.persist(tokens)


@pytest.mark.parametrize("capacity", [700, WINDOW])
def test_drafts_sharing_and_preemption_leave_the_logits_as_they_are(new_runner, fresh, capacity):
    def request(prompt):
        return Request(prompt, [Branch("any", "start: /[a-d]+/", False)], 20, top_logprobs=0)

    async def scores(engine, prompt):
        *pieces, finish = [item async for item in engine.generate(request(prompt))]
        return finish.tokens, [score.logprob for piece in pieces for score in piece.scores]

    async def in_waves(engine):
        waves = (asked[start : start + 6] for start in range(0, len(asked), 6))
        return [r for wave in waves for r in await gather(*(scores(engine, p) for p in wave))]

    asked = [*itertools.islice(prompts(random.Random(capacity)), 18)]
    pieces = [*(bytes([byte]) for byte in range(256)), b"<|im_end|>", b"<|im_start|>", b"<unk>"]
    words = Vocabulary(pieces, list, special={*range(END, TOKENS)}, ends=[END])
    with fake_engine(new_runner(), words, capacity=capacity, memory_bytes=10**8) as engine:
        replies = run(in_waves(engine))
    for prompt, (tokens, logprobs) in zip(asked, replies, strict=True):
        expected = log_probabilities(fresh(prompt + tokens[:-1]))[tokens[-1]]
        assert logprobs[-1] == pytest.approx(expected, abs=TOLERANCE)
