"""The scheduler and the caches, on a runner whose logits do not depend on batching."""

import asyncio
import gc
import os
import random
import threading
import weakref
from contextlib import aclosing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace
from support.fake_engine import KINDS, STEPPED_COSTS, FakeRunner, copying, fake_engine, vocabulary

from oam import OamError
from oam.core.sampling import GREEDY, Sampling
from oam.decoding.grammar import answer_grammar
from oam.engine import disk_cache
from oam.engine.disk_store import DiskStore, model_folder
from oam.engine.prefix_store import MemoryStore, Saved
from oam.engine.request import Branch, Finish, Request
from oam.engine.sampler import Sampler
from oam.schema.schema import Schema

WORDS = vocabulary()
WIDTH = len(WORDS.pieces)
PROSE = Branch("prose", "start: /[ -~]+/", is_json=False)
PREAMBLE = "You keep the north gate, and you name the arguments of all who pass the gate. " * 2


def json_branch(**properties):
    schema = {"type": "object", "properties": properties, "required": [*properties]}
    return Branch("json", answer_grammar(Schema(schema).shape))


JSON = json_branch(
    name={"type": "string", "maxLength": 12},
    side={"enum": ["north", "north gate", "south"]},
    steps={"type": "array", "items": {"type": "integer"}, "maxItems": 3},
)


def request(text, branches=(PROSE,), max_tokens=40, sampling=GREEDY):
    return Request(WORDS.encode_text(text), branches, max_tokens, sampling, sampling)


async def finish_of(engine, request):
    *pieces, finish = [item async for item in engine.generate(request)]
    assert [token for piece in pieces for token in piece.tokens] == finish.tokens
    return finish


def one_by_one(engine, *requests):
    return [asyncio.run(finish_of(engine, request)) for request in requests]


def together(engine, *requests):
    async def gathered():
        return await asyncio.gather(*(finish_of(engine, request) for request in requests))

    return asyncio.run(gathered())


def outputs(finishes):
    return [(finish.branch, finish.tokens, finish.ending) for finish in finishes]


def plainly(*requests):
    """Each request on an engine of its own, one token a pass."""
    finishes = []
    for request in requests:
        with fake_engine(FakeRunner(WIDTH), WORDS, fast=False) as engine:
            finishes += one_by_one(engine, request)
    return outputs(finishes)


requests = st.builds(
    request,
    st.builds(
        lambda shared, own: PREAMBLE[:shared] + own,
        st.integers(0, 160),
        st.text("ab the", min_size=1, max_size=80),
    ),
    st.sampled_from([(PROSE,), (JSON,), (JSON, PROSE)]),
    st.integers(1, 70),
    st.sampled_from([GREEDY, Sampling(temperature=1.2, top_p=0.9, seed=5)]),
)


@settings(max_examples=40)
@given(
    st.lists(requests, min_size=1, max_size=6),
    st.sampled_from([one_by_one, together]),
    st.sampled_from([320, 500, 8192]),
    st.sampled_from([0, 10**6]),
    st.sampled_from([*KINDS.values()]),
)
def test_no_fast_path_changes_the_output(requests, run, capacity, memory_bytes, kind):
    runner = FakeRunner(WIDTH, **kind)
    with fake_engine(runner, WORDS, capacity=capacity, memory_bytes=memory_bytes) as engine:
        assert outputs(run(engine, *requests)) == plainly(*requests)


def test_forced_tokens_share_a_pass_and_a_forced_ending_is_never_evaluated():
    runner = FakeRunner(WIDTH)
    branch = json_branch(open={"type": "boolean"}, reason={"const": "it is late"})
    with fake_engine(runner, WORDS) as engine:
        (finish,) = one_by_one(engine, request("Gate?", [branch], 99))
        assert (len(runner.passes), finish.ending) == (1, "whole")
        one_by_one(engine, request("Gate?", [json_branch(only={"const": 1})]))
        assert len(runner.passes) == 1


def test_drafts_save_passes_when_the_output_copies():
    def repeats(tokens, width):
        return np.eye(width, dtype=np.float32)[tokens[-26]] * 30

    runner = FakeRunner(WIDTH, repeats)
    with fake_engine(runner, WORDS) as engine:
        (finish,) = one_by_one(engine, request("abcdefghijklmnopqrstuvwxyz", max_tokens=52))
    assert bytes(finish.tokens) == b"abcdefghijklmnopqrstuvwxyz" * 2
    assert len(runner.passes) < 20
    assert all(
        len(spans[0].tokens) % 4 != 3 for spans in runner.passes
    )  # three cost more than four


def test_a_long_copy_goes_in_long_passes_on_the_prefill_kernels():
    page = "".join(random.Random(1).choices("0123456789+-*", k=400))

    def repeats(tokens, width):
        return np.eye(width, dtype=np.float32)[tokens[-400]] * 30

    runner = FakeRunner(WIDTH, repeats)
    costs = replace(STEPPED_COSTS, prefill_seconds=(0.2, 0.4))
    with fake_engine(runner, WORDS, costs=costs) as engine:
        (finish,) = one_by_one(engine, request(page, max_tokens=400))
    assert bytes(finish.tokens) == page.encode()
    assert len(runner.passes) < 25
    assert min(runner.prefill_sizes) > 8
    assert runner.prefill_sizes.count(64) >= 4


def test_only_conversations_that_come_back_fill_the_memory():
    store = MemoryStore(1000)
    state = Saved(np.zeros(50, np.uint8), {})
    for stranger in range(100, 130):
        store.put((99,) * 200 + (stranger,) * (stranger - 80), state)
    assert len(store.prefixes()) == 5
    for length in (40, 80):
        for speaker in range(12):
            store.put((speaker,) * length, state)
    for stranger in range(200, 230):
        store.put((stranger,) * 40, state)
    assert all((speaker,) * 80 in store.prefixes() for speaker in range(12))
    assert len(store.prefixes()) == 17


def test_conversations_that_take_turns_all_stay_cached():
    prompts = [f"{name}: {PREAMBLE}" for name in "abcdefg"]
    with fake_engine(FakeRunner(WIDTH), WORDS) as engine:
        one_by_one(engine, *map(request, prompts))
        finishes = one_by_one(engine, *(request(prompt + "More?") for prompt in prompts))
    assert all(finish.cached_tokens >= len(WORDS.encode_text(prompts[0])) for finish in finishes)


def held_back(release):
    def logits(tokens, width):
        assert release.wait(60)
        row = copying(tokens, width)
        row[WORDS.ends[0]] = -99
        return row

    return logits


def test_concurrent_requests_share_passes_and_their_prefix():
    release = threading.Event()
    runner = FakeRunner(WIDTH, held_back(release))
    with fake_engine(runner, WORDS) as engine:
        timer = threading.Timer(0.3, release.set)
        timer.start()
        finishes = together(engine, *(request(PREAMBLE + name, max_tokens=200) for name in "abc"))
    assert max(map(len, runner.passes)) == 3
    assert sorted(finish.cached_tokens for finish in finishes)[1] == len(
        WORDS.encode_text(PREAMBLE)
    )


def test_closing_a_stream_frees_its_slot():
    release = threading.Event()
    release.set()

    async def scenario(engine):
        async with aclosing(engine.generate(request("Endless", max_tokens=10**6))) as items:
            assert not isinstance(await anext(items), Finish)
        return await finish_of(engine, request("Next"))

    with fake_engine(FakeRunner(WIDTH, held_back(release), slots=1), WORDS) as engine:
        assert len(asyncio.run(scenario(engine)).tokens) == 40


def test_the_engine_outlives_a_failed_pass():
    def fails_on_x(tokens, width):
        if ord("x") in tokens[:1]:
            raise OamError("generation_failed", "out of memory")
        return copying(tokens, width)

    with fake_engine(FakeRunner(WIDTH, fails_on_x), WORDS) as engine:
        with pytest.raises(OamError, match="out of memory"):
            one_by_one(engine, request("x"))
        assert outputs(one_by_one(engine, request("y"))) == plainly(request("y"))
    with pytest.raises(OamError, match="closed"):
        one_by_one(engine, request("y"))


@pytest.mark.parametrize(
    ("schema", "opening", "loop"),
    [
        ({"type": "string"}, '"', "and so on, "),
        ({"type": "string", "pattern": "^a.*z$"}, '"', "a"),
        ({"type": "array", "items": {"type": "string"}}, "[", '"gate", '),
        ({"type": "array", "items": {"properties": {"n": {"type": "integer"}}}}, "[", '{"n": 1}, '),
        ({"properties": {"next": {"$ref": "#"}}}, "", '{"next": '),
        ({"type": "number"}, "0.", "14159265358979323846264338327950288419716939937510582097494"),
        ({"type": "number"}, "1e", "9"),
    ],
)
def test_json_that_would_never_end_is_stopped_early_and_left_as_it_is(schema, opening, loop):
    goal = (opening + loop * 2000).encode()

    def endless(tokens, width):
        written = len(b"".join(WORDS.pieces[token] for token in tokens[1:]))
        rest = goal[written : written + 20]
        return np.array(
            [20 + len(p) if rest.startswith(p) else 0 for p in WORDS.pieces], np.float32
        )

    checked = Schema(schema)
    with fake_engine(FakeRunner(WIDTH, endless), WORDS) as engine:
        (finish,) = one_by_one(
            engine, request("?", [Branch("json", answer_grammar(checked.shape))], 4000)
        )
    assert (finish.ending, len(finish.tokens) < 1200) == ("endless", True)
    assert goal.startswith(b"".join(WORDS.pieces[token] for token in finish.tokens))


def test_a_repetition_that_the_prompt_holds_is_copied_whole():
    text = '"' + "la " * 500 + '"'

    def copies(tokens, width):
        return np.eye(width, dtype=np.float32)[tokens[-len(text)]] * 30

    with fake_engine(FakeRunner(WIDTH, copies), WORDS) as engine:
        branch = Branch("json", answer_grammar({"type": "string"}))
        (finish,) = one_by_one(engine, Request(list(text.encode()), [branch], 4000))
    assert bytes(finish.tokens).decode() == text


@pytest.mark.parametrize(
    ("sampling", "shares"),
    [
        (Sampling(temperature=1), [0.5, 0.3, 0.2]),
        (Sampling(temperature=0.5), [25 / 38, 9 / 38, 4 / 38]),
        (Sampling(top_k=2), [5 / 8, 3 / 8, 0]),
        (Sampling(top_p=0.7), [5 / 8, 3 / 8, 0]),
        (Sampling(top_p=0), [1, 0, 0]),
    ],
)
def test_sampling_draws_in_the_right_shares(sampling, shares):
    sampler = Sampler(Sampling(sampling.temperature, sampling.top_p, sampling.top_k, seed=-1))
    draws = [sampler.draw(np.log(np.array([0.5, 0.3, 0.2], np.float32))) for _ in range(3000)]
    assert np.bincount(draws, minlength=3) / 3000 == pytest.approx(shares, abs=0.03)


@pytest.fixture
def in_a_new_process(tmp_path, monkeypatch):
    monkeypatch.setenv("OAM_CACHE_DIR", str(tmp_path))

    def run(text, persist="", model="a"):
        with fake_engine(FakeRunner(WIDTH), WORDS, disk=DiskStore(model_folder(model))) as engine:
            (finish,) = one_by_one(engine, request(text))
            asyncio.run(engine.persist(WORDS.encode_text(persist)))
        assert outputs([finish]) == plainly(request(text))
        return finish.cached_tokens

    return run


def test_the_disk_holds_what_was_persisted_and_nothing_after_it(in_a_new_process):
    assert in_a_new_process(PREAMBLE + "My secret") == 0
    assert disk_cache.files() == []
    in_a_new_process(PREAMBLE + "My secret", persist=PREAMBLE)
    assert in_a_new_process(PREAMBLE + "My secret") == len(WORDS.encode_text(PREAMBLE))
    assert in_a_new_process(PREAMBLE + "My secret", model="b") == 0


@pytest.mark.parametrize("damage", ["flipped", "cut", "emptied", "foreign"])
def test_a_damaged_entry_is_a_miss(in_a_new_process, damage):
    in_a_new_process(PREAMBLE, persist=PREAMBLE)
    (entry,) = disk_cache.files()
    data = entry.path.read_bytes()
    if damage == "foreign":
        entry.path.rename(model_folder("b") / entry.path.name)
    else:
        entry.path.write_bytes(
            {"flipped": data[:-4] + b"\1\1\0\0", "cut": data[:-9], "emptied": b""}[damage]
        )
    assert in_a_new_process(PREAMBLE, model="b" if damage == "foreign" else "a") == 0


def test_the_disk_keeps_to_its_limit_and_drops_the_least_used(tmp_path, monkeypatch):
    monkeypatch.setenv("OAM_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("OAM_CACHE_LIMIT_MB", "1")
    store = DiskStore(model_folder("a"))
    for tokens in [(1,), (1, 2), (3,), (4,)]:
        store.put(tokens, Saved(np.zeros(400_000, np.uint8), {}))
        for entry in disk_cache.files():  # the clock may be too coarse to order them
            os.utime(entry.path, (entry.used_at - 10,) * 2)
    store.put((5,), Saved(np.zeros(2_000_000, np.uint8), {}))
    assert set(store.prefixes()) == {(3,), (4,)}


def test_a_vocabulary_is_freed_after_it_has_served_a_grammar():
    words = vocabulary()
    assert words.for_grammars.tokenize_str("north") == words.encode_text("north")
    remains = weakref.ref(words)
    del words
    gc.collect()
    assert remains() is None
