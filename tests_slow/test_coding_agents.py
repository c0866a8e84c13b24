"""Codex and opencode, with the settings of examples/agents, against the scripted model."""

import json

import pytest
from support.coding_agents import run_task
from support.command import calls

RUN = "python3 greet.py > out.txt"
STEPS = {
    "codex": [
        calls("exec_command", cmd="echo 'print(\"hello\")' > greet.py"),
        calls("exec_command", cmd="sed -i s/hello/goodbye/ greet.py"),
        calls("exec_command", cmd=RUN),
    ],
    "opencode": [
        calls("write", filePath="greet.py", content='print("hello")\n'),
        calls("edit", filePath="greet.py", oldString="hello", newString="goodbye"),
        calls("bash", command=RUN),
    ],
}


@pytest.mark.parametrize("agent", STEPS)
def test_creates_edits_and_runs_a_file(agent, tmp_path):
    run = run_task(agent, tmp_path, script=[*STEPS[agent], {"text": "All three are done."}])
    assert run.succeeded, run.output
    assert "All three are done." in run.output
    assert [request["status"] for request in run.requests] == [200] * 4

    # Each request only adds to the one before it, so the cache holds all that the model has read.
    bodies = [json.loads(request["request_body"]) for request in run.requests]
    *earlier, last = sorted((body.get("input") or body["messages"] for body in bodies), key=len)
    assert all(last[: len(messages)] == messages for messages in earlier)
    assert all(body["tools"] == bodies[0]["tools"] for body in bodies)
