"""Programs as tools."""

import asyncio
import json
import sys
import time

import pytest
from support.command import calls, is_gone, tool, wait_until

from oam import Agent, ScriptedModel, ToolCall, load_tools


def record_of(definition, **arguments):
    model = ScriptedModel([calls("it", **arguments), {"text": "Done."}], context_size=10**6)
    (record,) = Agent(tools=[definition], model=model).respond_sync("Go").tool_calls
    return record


def test_arguments_arrive_on_stdin_and_in_the_environment_as_data(monkeypatch):
    for name in ("OAM_API_KEY", "OAM_UPSTREAM_API_KEY", "APFEL_TOKEN", "OAM_SCRIPT", "INHERITED"):
        monkeypatch.setenv(name, "set")
    report = "import json, os, sys; print(json.dumps([json.load(sys.stdin), dict(os.environ)]))"
    text = "é $(false) `false` \"'\n"
    record = record_of(tool("it", [sys.executable, "-c", report], env={"LEVEL": 3}), text=text)
    arguments, env = record.output
    assert arguments == json.loads(env["OAM_TOOL_ARGUMENTS"]) == {"text": text}
    assert (env["OAM_TOOL_NAME"], env["OAM_TOOL_CALL_ID"]) == ("it", record.call.id)
    assert (env["LEVEL"], env["INHERITED"]) == ("3", "set")
    assert env.keys().isdisjoint(
        ["OAM_API_KEY", "OAM_UPSTREAM_API_KEY", "APFEL_TOKEN", "OAM_SCRIPT"]
    )


@pytest.mark.parametrize(
    ("command", "output"),
    [
        (r"printf 'two\n\n'", "two\n"),
        ("echo '[1, 2]'", [1, 2]),
        ("echo 42", "42"),
        ("echo '{broken'", "{broken"),
        ("echo ' '", "(no output)"),
        (r"printf 'a\377b'", "a\ufffdb"),
        ("printf éééééééééé", "é" * 10),
        ("printf ééééééééééé", "é" * 10 + "\n[output truncated to 10 characters]"),
        ("yes | head -c 3000000", "y\n" * 5 + "\n[output truncated to 10 characters]"),
    ],
)
def test_stdout_is_the_output(command, output):
    record = record_of(tool("it", command, maxOutputChars=10))
    assert (record.output, record.is_error) == (output, False)


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("echo out; echo why >&2; exit 3", "the command exited with status 3: why"),
        ("echo out; exit 1", "the command exited with status 1: out"),
        ("kill -9 $$", "the command died of signal 9"),
        ("yes", "the command printed over 64 MiB"),
    ],
)
def test_a_failure_is_output_that_the_model_reads(command, message):
    record = record_of(tool("it", command))
    assert (record.output, record.is_error) == (message, True)


def test_large_arguments_need_not_be_read():
    assert record_of(tool("it", "echo ok"), text="x" * 2**20).output == "ok"
    assert int(record_of(tool("it", "wc -c"), text="x" * 2**20).output) > 2**20


def test_a_timeout_ends_the_whole_group_even_if_it_ignores_sigterm(tmp_path):
    command = "trap '' TERM; sleep 600 & echo $! > pid; wait"
    record = record_of(tool("it", command, timeout=0.5, cwd=str(tmp_path)))
    assert (record.output, record.is_error) == ("the command timed out after 0.5 seconds", True)
    wait_until(lambda: is_gone(int((tmp_path / "pid").read_text())))


def test_a_background_child_neither_holds_the_turn_nor_outlives_it():
    record = record_of(tool("it", "sleep 600 & echo $!"))
    assert not record.is_error
    wait_until(lambda: is_gone(int(record.output)))


@pytest.mark.parametrize("ticks", range(1, 7))
def test_a_cancellation_while_the_command_starts_ends_all_of_it(oam, ticks):
    command = tool("it", "sleep 600 & echo $! > pid; wait", cwd=".")
    (it,) = load_tools(oam.write("tools.json", [command]))

    async def cancelled():
        task = asyncio.create_task(it.run(ToolCall("1", "it", {})))
        for _ in range(ticks):
            await asyncio.sleep(0)
        time.sleep(0.1)  # noqa: ASYNC251 (the shell goes on, and the loop does not)
        task.cancel()
        return (await asyncio.wait([task], timeout=20))[0]

    assert asyncio.run(cancelled())
    for pid in (path.read_text() for path in oam.folder.glob("pid")):
        wait_until(lambda: not pid or is_gone(int(pid)))  # noqa: B023


def test_paths_are_relative_to_the_tools_file(oam):
    oam.write("kit/where.sh", "#!/bin/sh\npwd\n").chmod(0o700)
    oam.write(
        "kit/tools.json", [tool("here", ["./where.sh"]), tool("there", ["./where.sh"], cwd=".")]
    )
    script = [calls("here", "there"), {"template": "{toolOutputs}"}]
    run = oam("respond", "--tools", "kit/tools.json", "Where?", script=script)
    assert run.stdout.split() == [str(oam.folder.resolve()), str(oam.folder.resolve() / "kit")]


def test_the_calls_of_a_round_run_together(tmp_path):
    def meeting(name, other):
        command = f"touch {name}; until [ -e {other} ]; do sleep 0.01; done; echo {name}"
        return tool(name, command, cwd=str(tmp_path))

    model = ScriptedModel([calls("a", "b"), {"template": "{toolOutputs}"}])
    agent = Agent(tools=[meeting("a", "b"), meeting("b", "a")], model=model)
    assert agent.respond_sync("Go").text == "a\nb"
