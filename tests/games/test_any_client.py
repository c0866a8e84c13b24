"""Whatever a client does, each request gets exactly one response and the bridge lives on."""

import threading
from collections import Counter
from contextlib import ExitStack

import psutil
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test
from support.bridge import playing, scripted
from support.command import calls

MAX_GROWTH_BYTES = 150 * 2**20
NAMES = st.sampled_from("ab")
KINDS = st.sampled_from(["session", "npc"])
STEPS = st.builds(
    lambda step, delay: step | {"delayMs": delay},
    st.sampled_from(
        [calls("lamp"), calls("lamp", "lamp"), {"json": {"line": "Hi"}}, {"error": "refusal"}]
    ),
    st.sampled_from([0, 0, 2, 600_000]),
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(max_size=4) | NAMES,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.text(max_size=4), inner),
    max_leaves=4,
)
KEYS = "session npc world path value patch state options persona tools schema line prompt history"


def test_any_order_of_any_lines(oam):
    with ExitStack() as stack:
        game = stack.enter_context(playing(oam, script=[]))
        methods = sorted({*game("initialize")["capabilities"]["methods"]} - {"shutdown"})
        memory = psutil.Process(game.process.pid).memory_info
        before, asked, bad_lines = memory().rss, [1], []

        def start(method, **params):
            asked.append(game.start(method, **params))

        class Client(RuleBasedStateMachine):
            @rule(kind=KINDS, name=NAMES, steps=st.lists(STEPS, max_size=4), wait=st.booleans())
            def create(self, kind, name, steps, wait):
                options = {"toolTimeoutSeconds": 0 if wait else 0.002, "compactAfterTurns": 1}
                given = {"persona": {"name": "A"}, "tools": [{"name": "lamp"}], kind: name}
                start(f"{kind}/create", **given, options=options, model=scripted(*steps))

            @rule(kind=KINDS, name=NAMES, stream=st.booleans())
            def talk(self, kind, name, stream):
                method = "npc/talk" if kind == "npc" else "session/respond"
                start(method, **{kind: name}, line="Hi", prompt="Hi", stream=stream)

            @rule(kind=KINDS, name=NAMES, verb=st.sampled_from(["cancel", "reset", "delete"]))
            def interfere(self, kind, name, verb):
                start(f"{kind}/{verb}", **{kind: name})

            @rule(back=st.integers(-1, 3), result=VALUES)
            def answer_some_call(self, back, result):
                made = sum(message.get("method") == "tool/call" for message in game.seen)
                game.send(id=f"t-{made - back}", result=result)

            @rule(
                method=st.sampled_from(methods),
                params=st.dictionaries(st.sampled_from(KEYS.split()), VALUES),
            )
            def ask_anything(self, method, params):
                start(method, **params)

            @rule(data=st.binary(max_size=20))
            def garble(self, data):
                bad_lines.append(game.write(b"{{" + data.replace(b"\n", b"") + b"\n"))

            @rule()
            def catch_up(self):
                start("ping")
                game.until(id=asked[-1])

            def teardown(self):
                for kind in ("session", "npc"):
                    for name in "ab":
                        start(f"{kind}/delete", **{kind: name})
                self.catch_up()

        run_state_machine_as_test(Client, settings=settings(stateful_step_count=40))
        for _ in range(3):
            bad_lines.append(game.write(b"x" * 100 * 2**20 + b"\n"))
        start("ping")
        game.until(id=asked[-1])
        assert memory().rss - before < MAX_GROWTH_BYTES
        assert game.finish() == 0
    responses = [message for message in game.seen if "method" not in message]
    assert Counter(m["id"] for m in responses) == Counter(asked + [None] * len(bad_lines))
    codes = Counter(m.get("error", {}).get("code") for m in responses)
    assert codes[-32009] > 0 == codes[-32603]


def test_a_client_that_stops_reading_holds_the_bridge_up_and_loses_nothing(game):
    game("world/create", state={"map": "x" * 2**20})
    memory = psutil.Process(game.process.pid).memory_info
    before, count = memory().rss, 250
    game.is_reading.clear()
    asked = [game.start("world/snapshot", world="w1") for _ in range(count)]
    threading.Event().wait(1)  # unchecked, it would have encoded them all by now
    assert memory().rss - before < MAX_GROWTH_BYTES
    game.is_reading.set()
    for number in asked:
        assert game.next()["id"] == number
        game.seen.clear()
