"""`oam eval`."""

import json
import socket
from pathlib import Path

import pytest
from support.command import calls, finish, tool, wait_until
from support.server import HI

from oam import ToolCall
from oam.evaluation.cases import Case, load_cases
from oam.evaluation.scoring import fault

WEATHER = tool("weather", properties={"city": {"type": "string"}})
OSLO = {"messages": HI, "tools": [WEATHER], "answers": [{"weather": {"city": ["Oslo"]}}]}
CASES = [
    OSLO | {"id": "call", "category": "calls"},
    OSLO | {"id": "wrong", "category": "calls"},
    OSLO
    | {"category": "turns", "outputs": {"weather": {"sky": "sleet"}}, "facts": [["snow", "SLEET"]]},
    OSLO | {"id": "broken", "category": "turns", "answers": []},
]
SCRIPT = [calls("weather", city=city) for city in ("oslo", "Bergen", "Oslo")]
SCRIPT += [{"template": "It is {toolOutput}"}, {"error": "guardrail_violation"}]
LINES = "\ufeff" + "\r\n\r\n".join(map(json.dumps, CASES))


def test_misses_and_a_table(oam):
    run = oam("eval", oam.write("cases.jsonl", LINES), script=SCRIPT)
    lines = [" ".join(line.split()) for line in run.stdout.splitlines()]
    assert (run.exit_code, run.stderr) == (0, "")
    assert lines[:2] == [
        'wrong: weather: city is "Bergen", and not one of ["Oslo"]',
        'called weather {"city": "Bergen"}',
    ]
    assert lines[2].startswith("broken: failed: ")
    assert [line.rpartition(" ")[0] for line in lines[-3:]] == [
        "calls 1 of 2 50%",
        "turns 1 of 2 50%",
        "All 2 of 4 50%",
    ]


def test_an_interrupted_run_reports_what_it_has(oam, serve):
    server = serve([SCRIPT[0], {"text": "Late", "delayMs": 600_000}])
    with oam.start("eval", "--json", "--server", server.url, oam.write("it", LINES)) as process:
        wait_until(lambda: len(server.model.steps) == 2)
        process.terminate()
        run = finish(process)
    assert (run.exit_code, run.json["cases"], run.json["right"]) == (143, 1, 1)


def test_a_server_gets_the_cases_and_the_key(oam, serve):
    server = serve(SCRIPT[1:], token="secret", aliases={"theirs": "system"})
    flags = (
        "--json",
        "--skip",
        "1",
        "--limit",
        "2",
        "--tool-choice",
        "required",
        "--server",
        f"{server.url}/v1#theirs",
    )
    assert oam("eval", "-", *flags, stdin=LINES).exit_code == 3
    report = oam("eval", "-", *flags, stdin=LINES, env={"OAM_UPSTREAM_API_KEY": "secret"}).json
    assert [(result["id"], result["right"]) for result in report["results"]] == [
        ("wrong", False),
        ("line 5", True),
    ]
    assert [step.mode for step in server.model.steps] == ["required", "required", "allowed"]


def test_a_dead_server_is_an_error_and_not_a_score(oam):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        run = oam(
            "eval", "-", "--server", f"http://127.0.0.1:{unused.getsockname()[1]}/v1", stdin=LINES
        )
    assert (run.exit_code, run.stdout) == (3, "")


@pytest.mark.parametrize(
    ("case", "mention"),
    [
        ("{", "not valid JSON"),
        ({"messages": HI}, '"answers" or "facts"'),
        (OSLO | {"facts": ["3"]}, '"outputs"'),
        (OSLO | {"tools": []}, "$.answers[0]"),
        (OSLO | {"answers": [{"weather": {"city": "Oslo"}}]}, "$.answers[0]"),
    ],
)
def test_a_bad_case_is_named_by_its_line(oam, case, mention):
    oam.write(
        "cases.jsonl", f"{json.dumps(OSLO)}\n{case if isinstance(case, str) else json.dumps(case)}"
    )
    run = oam("eval", "cases.jsonl", script=[])
    assert (run.exit_code, "cases.jsonl, line 2: " in run.stderr, mention in run.stderr) == (
        2,
        True,
        True,
    )


@pytest.mark.parametrize(
    ("schema", "accepted", "right", "wrong"),
    [
        ({"type": "string"}, ["April 1, 2024"], ["april 1 2024"], ["April 2", 1, ...]),
        ({"type": "string"}, ["cm", ""], ["cm", "", ...], ["m"]),
        ({"type": "integer"}, [1], [1], [1.0, "1", True]),
        ({"type": "number"}, [5.0], [5, 5.0], [5.01]),
        (
            {"type": "array", "items": {"type": "number"}},
            [[1.0, 2.0]],
            [[1.0, 2.0]],
            [[1, 2], [2.0, 1.0]],
        ),
        ({"type": "array", "items": {"type": "string"}}, ["my_list"], ["my_list"], ["mylist"]),
        (
            {"type": "object"},
            [{"a": ["X"], "b": [1, ""]}],
            [{"a": "x"}],
            [{"b": 1}, {"a": "x", "c": 1}],
        ),
    ],
)
def test_how_an_argument_is_judged(schema, accepted, right, wrong):
    function = {"name": "f", "parameters": {"properties": {"v": schema}}}
    case = Case(messages=HI, tools=[{"function": function}], answers=[{"f": {"v": accepted}}])
    verdicts = [
        fault(case, [ToolCall("1", "f", {} if v is ... else {"v": v})], "") for v in right + wrong
    ]
    assert [verdict is None for verdict in verdicts] == [True] * len(right) + [False] * len(wrong)


def test_a_fact_is_a_whole_number_in_an_answer_without_markup():
    texts = ["It is 4.", "4.00 exactly", "It is 14.", "It is 4.5", "0.4", "4 <tool_call>"]
    assert [not fault(Case(messages=HI, facts=["4"]), [], text) for text in texts] == [True] * 2 + [
        False
    ] * 4


def test_our_own_cases_load():
    assert len(load_cases(str(Path(__file__).parents[1] / "benchmarks/turns.jsonl"))) == 224


def test_a_decimal_fact_may_gain_zeros():
    case = Case(messages=HI, facts=["76.4"])
    assert [not fault(case, [], text) for text in ("76.40.", "76.45")] == [True, False]


def test_a_time_may_gain_a_leading_zero():
    case = Case(messages=HI, facts=["7:56"])
    assert [not fault(case, [], text) for text in ("at 07:56", "at 17:56")] == [True, False]
