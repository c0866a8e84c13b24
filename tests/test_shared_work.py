"""Who runs when, and what is read twice. The scheduler is driven by hand, one pass at a time."""

import pytest
from support.fake_engine import END, KINDS, STEPPED_COSTS, FakeRunner, copying, vocabulary

from oam.engine import checkpoints
from oam.engine.prefix_cache import WORTH_KEEPING, PrefixCache
from oam.engine.prefix_store import MemoryStore
from oam.engine.request import Branch, Finish, Request, Techniques
from oam.engine.scheduler import Scheduler
from oam.engine.sequence import Sequence

WORDS = vocabulary()
CAPACITY = 2000
PROSE = Branch("prose", "start: /[ -~]+/", is_json=False)


def never_ending(tokens, width):
    logits = copying(tokens, width)
    logits[END] = -99
    return logits


class Bench:
    def __init__(self, kind="attention", slots=4):
        self.runner = FakeRunner(len(WORDS.pieces), never_ending, slots, **KINDS[kind])
        self.memory = MemoryStore(10**7)
        cache = PrefixCache(self.runner, self.memory, None, WORDS.ends)
        can_rewind = self.runner.can_rewind
        self.scheduler = Scheduler(cache, STEPPED_COSTS, CAPACITY, can_rewind=can_rewind)
        self.finishes = {}  # in the order in which they came

    def add(self, name, prompt, max_tokens=5):
        def report(item):
            assert not isinstance(item, Exception)
            if isinstance(item, Finish):
                self.finishes[name] = item

        request = Request(prompt, [PROSE], max_tokens)
        self.scheduler.add(Sequence(request, WORDS, Techniques(drafts=False), report))

    def tick(self):
        batch = self.scheduler.plan()
        self.scheduler.advance(batch, self.runner.decode([*batch.values()]))

    def finish(self):
        while not self.scheduler.is_idle:
            self.tick()
        return self.finishes

    def cached(self, prompt):
        self.add("last", prompt)
        return self.finish()["last"].cached_tokens


def message(letter, length):
    return [*letter.encode() * (length - 1), END]


def test_short_work_passes_a_long_prompt_that_waits_for_room():
    bench = Bench()
    bench.add("first", message("a", 1100), max_tokens=50)
    bench.add("second", message("b", 1100))
    bench.add("hi", message("c", 10))
    assert [*bench.finish()] == ["hi", "first", "second"]
    assert bench.runner.most_cells <= CAPACITY


@pytest.mark.parametrize(("length", "max_tokens"), [(1990, 30), (900, 1)], ids=["room", "passes"])
def test_a_stream_of_short_work_does_not_starve_long_work(length, max_tokens):
    bench = Bench()
    bench.add("first", message("a", 300), max_tokens=20)
    bench.add("long", message("b", length))
    for number in range(300):
        bench.add(number, [*str(number).encode(), *message("c", 290)], max_tokens)
        bench.tick()
        if "long" in bench.finishes:
            break
    assert "long" in bench.finishes


def test_work_that_was_passed_and_then_takes_the_room_changes_no_output():
    asked = {"first": (1100, 10), "second": (1990, 5), "talker": (10, 200)}
    together, alone = Bench(), Bench()
    for name, (length, max_tokens) in asked.items():
        together.add(name, message(name[0], length), max_tokens)
        alone.add(name, message(name[0], length), max_tokens)
        alone.finish()
    assert [*together.finish()] == [*asked]
    assert all(together.finishes[name].tokens == alone.finishes[name].tokens for name in asked)


@pytest.mark.parametrize("kind", KINDS)
def test_a_shared_prefix_is_read_once_and_counts_once(kind):
    bench, shared = Bench(kind), [*b"s" * 1400]
    for turns in (1, 2):  # the second time, memory holds longer prefixes, which share nothing
        bench.runner.passes.clear()
        for name in "abc":
            bench.add(name, shared + message(name, 50) * turns, max_tokens=30)
        cached = sorted(finish.cached_tokens for finish in bench.finish().values())
        assert cached[1] > len(shared) - WORTH_KEEPING
        assert max(map(len, bench.runner.passes)) == 3
    assert bench.runner.most_cells <= CAPACITY


@pytest.mark.parametrize("kind", KINDS)
def test_instructions_are_read_once_for_all_conversations(kind):
    bench, instructions = Bench(kind), message("i", 300)
    bench.cached(instructions + message("a", 200))
    bench.cached(message("x", 100))
    assert bench.cached(instructions + message("b", 200)) == len(instructions)


@pytest.mark.parametrize("kind", KINDS)
def test_a_fork_inside_a_message_is_learned(kind):
    bench, document = Bench(kind), [*b"d" * 500]
    for question in "ab":
        bench.cached(document + message(question, 200))
        bench.cached(message("x", 100))
    assert bench.cached(document + message("c", 200)) == len(document)


@pytest.mark.parametrize("kind", KINDS)
def test_a_closing_sentence_that_vanishes_costs_little(kind):
    bench, history = Bench(kind), message("i", 100)
    for letter in "abcdefgh":
        known = len(history)
        history += message(letter, 200)
        cached = bench.cached(history[:-1] + message("z", 40))
        bench.cached(message("x", 100))
        assert letter == "a" or cached > known - 64
    assert all(len(kept) <= checkpoints.MOST for kept in bench.memory.prefixes().values())
    assert bench.cached(message("i", 100) + message("n", 50)) == 100
