"""What cannot be undone waits for a person, at every door."""

import json

import pytest
from support.command import Terminal, calls, tool
from support.mcp_servers import canned, entry, listing
from support.server import serving_command

from oam import Agent, McpTools, ScriptedModel, function_tool

REPORT = {"template": "{toolOutputs}"}
FILES = listing("plain", read={"readOnlyHint": True}, write={"destructiveHint": True})
WIPE = tool("wipe", "echo wipe >> calls", confirm=True)
FLAGS = "--mcp", canned(FILES), "--tool-json", json.dumps(WIPE)
ALL = [calls("read", "plain", "write", "wipe"), {"text": "Done."}]


def ran(oam):
    log = oam.folder / "calls"
    return sorted(log.read_text().split()) if log.exists() else []


def test_on_a_terminal_each_call_is_shown_whole_and_waits(oam):
    long = "x" * 300 + "\u202e"
    script = [calls("read", "plain", "write", "wipe"), calls("write", text=long)]
    script += [calls("plain"), {"text": "Done."}]
    terminal = Terminal(oam, "respond", *FLAGS, "Go", script=script)
    terminal.type("y\n")  # ahead of any question
    for shown, keys in [
        ("Run plain?", "a\n"),
        ("Run write?", "maybe\n"),
        ("Run write?", "n keep it\n"),
        ("Run wipe?", ""),
    ]:
        terminal.expect(shown)
        terminal.type(keys)
    assert ran(oam) == []
    terminal.type("y\n")
    terminal.expect("declined this call, so it did not run: keep it")
    terminal.expect(f'text: "{"x" * 300}\\u202e"')
    terminal.expect("Run write?")
    terminal.type("\x04")
    assert terminal.finish()[0] == 0
    assert ran(oam) == ["plain", "plain", "read", "wipe"]


def test_in_a_chat_ctrl_c_at_the_question_runs_nothing_and_always_outlasts_the_turn(oam):
    script = [calls("wipe"), calls("wipe"), {"text": "One."}, calls("wipe"), {"text": "Two."}]
    terminal = Terminal(oam, "chat", "--tool-json", json.dumps(WIPE), script=script)
    for shown, keys in [
        *[("you>", "Go\r"), ("Run wipe?", "\x03"), ("(stopped)", "")],
        *[("you>", "Go\r"), ("Run wipe?", "always\r"), ("One.", "")],
        *[("you>", "Go\r"), ("Two.", ""), ("you>", "\x04")],
    ]:
        terminal.expect(shown)
        terminal.type(keys)
    assert (terminal.finish()[0], ran(oam)) == (0, ["wipe", "wipe"])


def test_in_a_pipe_the_destructive_ones_do_not_run_and_both_sides_are_told(oam):
    run = oam("respond", "--json", *FLAGS, "Go", stdin="y\n", script=ALL)
    assert ran(oam) == ["plain", "read"]
    refused = {r["call"]["name"]: r["output"] for r in run.json["toolCalls"] if r["isError"]}
    for name in ("write", "wipe"):
        assert f"--allow-tool {name}" in refused[name]
        assert f"--allow-tool {name}" in run.stderr


def test_a_refused_call_ends_the_forcing(oam):
    flags = "--json", "--tool-json", json.dumps(WIPE), "--tool-choice", "wipe"
    steps = oam("respond", *flags, "Go", script=[calls("wipe"), REPORT]).json["steps"]
    assert [step["toolCallingMode"] for step in steps] == ["required", "allowed"]


def test_flags_allow_and_hide_and_a_resume_keeps_all_but_the_allowance(oam):
    rules = "--allow-tool", "w*", "--hide-tool", "read", "--hide-tool", "pl?in"
    oam("respond", *FLAGS, *rules, "--save-transcript", "t.json", "Go", script=ALL)
    assert ran(oam) == ["wipe", "write"]
    result = oam("respond", "--json", "--resume", "t.json", "Again", script=ALL).json
    assert result["steps"][0]["enabledTools"] == ["wipe", "write"]
    assert ran(oam) == ["wipe", "write"]


@pytest.mark.parametrize(
    ("definition", "flags", "message"),
    [
        (WIPE, ["--hide-tool", "wipes"], "did you mean wipe?"),
        (WIPE, ["--hide-tool", "wipe,other"], "each pattern by itself"),
        (tool("wipe", "true", confrim=True), [], 'did you mean "confirm"?'),
        (tool("wipe") | {"x-oam": {"confirm": True}}, [], "it needs a command"),
    ],
)
def test_a_slip_does_not_leave_a_tool_unguarded(oam, definition, flags, message):
    run = oam("respond", "--tool-json", json.dumps(definition), *flags, "Go", script=ALL)
    assert (run.exit_code, message in run.stderr) == (2, True)


def test_the_server_and_apfel_ask_nobody(oam, apfel):
    oam.write("tools.json", [WIPE])
    flags = "--mcp", canned(FILES), "--tools", "tools.json"
    rules = "--allow-tool", "wipe", "--hide-tool", "read"
    with serving_command(oam, *flags, *rules, script=[ALL[0], REPORT]) as served:
        assert "--allow-tool write" in served.chat().json()["choices"][0]["message"]["content"]
    assert ran(oam) == ["plain", "wipe"]
    run = apfel("--mcp", canned(FILES), "--allow-tool", "write", "Go", script=[calls("write")])
    assert (run.exit_code, ran(oam)) == (0, ["plain", "wipe", "write"])


def test_the_library_asks_its_callback_or_else_nobody(oam, monkeypatch, caplog):
    def drop():
        return "dropped"

    def outputs(**options):
        model = ScriptedModel([calls("read", "plain", "write", "drop"), {"text": "Done."}])
        agent = Agent(tools=[*mcp, function_tool(drop, confirm=True)], model=model, **options)
        records = agent.respond_sync("Go").tool_calls
        return {r.call.name: r.output if r.is_error else "ran" for r in records}

    async def approve_all(call):
        return True

    monkeypatch.chdir(oam.folder)
    with McpTools(canned(FILES)) as mcp:
        decided = outputs(approve=lambda call: {"write": True, "drop": "not today"}.get(call.name))
        assert set(outputs(approve=approve_all).values()) == {"ran"}
        unasked = outputs()
    assert decided == {
        "read": "ran",
        "plain": "the user declined this call, so it did not run",
        "write": "ran",
        "drop": "the user declined this call, so it did not run: not today",
    }
    assert {name for name, output in unasked.items() if "`approve`" in output} == {"write", "drop"}
    assert "write did not run" in caplog.text


def test_mcp_tools_take_patterns_too(oam, monkeypatch):
    monkeypatch.chdir(oam.folder)
    with McpTools(canned(FILES), allow=["write"], hide="r*") as tools:
        Agent(tools=tools, model=ScriptedModel(ALL)).respond_sync("Go")
    assert ran(oam) == ["plain", "write"]


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"disabledTools": ["plain"], "autoApprove": ["write"]}, ["read", "write"]),
        ({"excludeTools": ["write"], "includeTools": ["read", "write"]}, ["read"]),
        ({"alwaysAllow": ["*"], "includeTools": ["write"]}, ["write"]),
        ({"includeTools": []}, []),
    ],
)
def test_other_clients_config_keys(oam, keys, expected):
    config = oam.write("mcp.json", {"mcpServers": {"files": entry(FILES, **keys)}})
    with McpTools(config) as tools:
        Agent(tools=tools, model=ScriptedModel(ALL)).respond_sync("Go")
    assert ran(oam) == expected
