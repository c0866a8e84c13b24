"""MCP servers as tools, over stdio and HTTP."""

import json
import re
import shlex
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pytest
from support.command import calls, is_gone, tool, wait_until
from support.peers import free_port, is_listening
from support.server import failure, serving_command

from oam import Agent, McpTools, OamError, ScriptedModel

SHOP, UNRULY = (Path(__file__).parent / f"support/mcp_{name}.py" for name in ("shop", "unruly"))
REPORT = {"template": "{toolOutputs}"}


def command(*words):
    return shlex.join([sys.executable, *map(str, words)])


def used(tools, name, **arguments):
    agent = Agent(tools=tools, model=ScriptedModel([calls(name, **arguments), REPORT]))
    return agent.respond_sync("Go").text


@pytest.fixture
def unruly(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with McpTools(command(UNRULY), timeout_seconds=5) as tools:
        yield tools
    assert is_gone(int((tmp_path / "pid").read_text()))


@contextmanager
def shop_on(port):
    with subprocess.Popen([sys.executable, SHOP, str(port)]) as process:
        try:
            wait_until(lambda: is_listening(port))
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            process.kill()


def test_a_server_on_the_official_package(oam):
    script = [calls("add", a=2, b=3), calls("refuse"), REPORT]
    run = oam("respond", "--mcp", command(SHOP), "Add", script=script)
    assert re.fullmatch(r"5\nError: .*closed today\n", run.stdout)


def test_over_http_the_token_goes_along_and_a_restart_is_survived():
    with shop_on(port := free_port()) as url:
        tools = McpTools(url, token="sesame")
        assert used(tools, "key") == "Bearer sesame"
    with tools:
        assert url in tools.warnings[0]
        with pytest.raises(OamError, match="failed on add"):
            used(tools, "add", a=1, b=1)
        with shop_on(port):
            assert used(tools, "add", a=1, b=1) == "2"


def test_a_token_is_never_sent_in_the_clear(oam):
    run = oam("respond", "--mcp", "http://shop.invalid/mcp", "--mcp-token", "x", "Hi", script=[])
    assert (run.exit_code, "needs https" in run.stderr) == (2, True)


def test_results_as_the_model_reads_them(unruly):
    assert used(unruly, "mixed") == "one\ntwo\n[image content is not shown]"
    assert used(unruly, "data") == '{"left":4}'
    assert used(unruly, "error") == "Error: not now"
    assert used(unruly, "odd_name_1", a=1) == 'odd name/1 {"a": 1}'


def test_a_long_result_keeps_its_head_and_its_tail(unruly):
    text = used(unruly, "long")
    marker = r"\n\[tool output truncated: (\d+) of 12500\d tokens shown\]\n"
    head, shown, tail = re.split(marker, text)
    assert (head[:4], tail[-4:], len(head)) == ("HEAD", "TAIL", len(tail))
    assert 7000 < int(shown) < 8192 - 512


@pytest.mark.parametrize(("name", "cause"), [("die", "out of luck"), ("flood", "over 10 MiB")])
def test_a_lost_server_fails_the_turn_and_its_tools_are_withdrawn(unruly, name, cause):
    with pytest.raises(OamError, match=cause) as raised:
        used(unruly, name)
    assert raised.value.code == "tool_failed"
    assert "no tool can be called" in used(unruly, "data")


def test_a_server_that_hangs_is_stopped_and_the_http_server_goes_on(oam):
    script = [calls("data"), REPORT, calls("data"), REPORT, calls("hang"), {"text": "Still here."}]
    with serving_command(oam, "--mcp", UNRULY, "--mcp-timeout", "1.5", script=script) as served:

        def content(**body):
            return served.chat(**body).json()["choices"][0]["message"]["content"]

        assert content() == '{"left":4}'
        assert "no tool named 'data'" in content(tools=[tool("own")])
        assert failure(served.chat()) == (500, "tool_failed", None)
        assert is_gone(int((oam.folder / "pid").read_text()))
        assert content() == "Still here."


@pytest.mark.parametrize(
    ("server", "cause"),
    [
        ("no-such-program --stdio", "No such file"),
        (command("-c", "import missing"), "No module named 'missing'"),
        ("sleep 600", "no answer within 1 seconds"),
    ],
)
def test_a_server_that_does_not_start_exits_1(oam, server, cause):
    run = oam("respond", "--json", "--mcp", server, "--mcp-timeout", "1", "Hi", script=[])
    assert (run.exit_code, run.error["code"]) == (1, "tool_failed")
    assert cause in run.error["message"]


def test_a_config_file_and_what_a_server_inherits(oam):
    own = {"command": sys.executable, "args": [str(UNRULY)], "env": {"SHOP_KEY": "${GIVEN}"}}
    servers = {"first": own, "second": own, "off": {"command": "${UNSET}", "disabled": True}}
    oam.write("a folder/mcp.json", json.dumps({"mcpServers": servers}).encode("utf-16"))
    variables = {"GIVEN": "g", "OTHER": "o", "PYTHON_KEY": "k", "LC_TIME": "C"}
    flags = "--json", "--mcp", "a folder/mcp.json"
    result = oam("respond", *flags, "Hi", script=[calls("env"), REPORT], env=variables).json
    seen = result["toolCalls"][0]["output"]
    assert {name: seen[name] for name in (*variables, "SHOP_KEY") if name in seen} == {
        "LC_TIME": "C",
        "SHOP_KEY": "g",
    }
    assert "the tool env of second is hidden by that of first" in result["warnings"]
    assert "$.mcpServers.first.env.SHOP_KEY" in oam("respond", *flags, "Hi").error["message"]


def test_a_resumed_turn_has_its_servers_again_but_a_foreign_file_starts_none(oam):
    flags = "--mcp", UNRULY, "--tool-json", json.dumps(tool("ask")), "--save-transcript", "t.json"
    (call,) = oam("respond", *flags, "Hi", script=[calls("ask")]).json["calls"]
    assert "unruly" not in (oam.folder / "t.json").read_text()
    resuming = "respond", "--resume", "t.json", "--tool-output", f"{call['id']}=yes"
    assert oam(*resuming, script=[calls("data"), REPORT]).stdout == 'yes\n{"left":4}\n'
    stranger = oam(*resuming, script=[calls("data")], env={"OAM_STATE_DIR": str(oam.folder / "x")})
    assert (stranger.exit_code, "external until" in stranger.stderr) == (10, True)


def test_chat_and_apfel_take_servers_too(oam, apfel):
    script = [calls("data"), REPORT]
    assert '{"left":4}' in oam("chat", "--mcp", UNRULY, stdin="Hi\n", script=script).stdout
    run = apfel("Hi", script=script, env={"APFEL_MCP": str(UNRULY)})
    assert re.search(r"^mcp: .*mcp_unruly.py - env, hang, ", run.stderr, re.MULTILINE)
    assert 'tool: data({}) = {"left": 4}' in run.stderr
