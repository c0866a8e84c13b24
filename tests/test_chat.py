"""`oam chat`, through a pipe and on a terminal."""

import json

import pytest
from support.command import Terminal, calls, tool
from support.noise import byte_model

from oam import Agent, ModelStep, embed, open_model

ECHO = {"fallback": {"template": "<{prompt}{toolOutputs}>"}}
TOOLS = "--tool-json", json.dumps([tool("stamp", "echo stamped"), tool("ask")])
UP = "\x1b[A"


def said(saved):
    entries = saved["transcript"]["transcript"]["entries"]
    return [entry["contents"][0]["text"] for entry in entries if entry["role"] == "user"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_piped_lines_are_turns(oam, encoding):
    lines = "Grüße\r\n\r\n/etc/hosts?\r\n//reset\r\n/exit\r\nnever"
    run = oam("chat", stdin=lines.encode(encoding), script=ECHO, env={"LC_ALL": "C"})
    assert (run.exit_code, run.stdout) == (0, "<Grüße>\n</etc/hosts?>\n</reset>\n")


def test_the_commands(oam):
    lines = "/tools\nOne\n/usage\n/reset\nTwo\n/save my chat.json\n/what\n"
    run = oam("chat", *TOOLS, stdin=lines, script=ECHO)
    assert "stamp (command)" in run.stdout
    assert "ask (external)" in run.stdout
    assert "/8192 tokens" in run.stdout
    assert said(oam.read("my chat.json")) == ["Two"]
    assert (run.exit_code, "/what is not a command" in run.stderr) == (2, True)


def test_calls_show_and_an_external_tool_takes_the_next_line(oam):
    script = [calls("stamp", "ask"), ECHO["fallback"]]
    run = oam("chat", *TOOLS, stdin="Go\n!no idea\n", script=script)
    assert run.stdout == "<Gostamped\nError: no idea>\n"
    assert "← stamp stamped" in run.stderr


def test_input_that_ends_at_a_call_is_saved_and_resumed(oam):
    run = oam("chat", *TOOLS, stdin="Go\n", script=[calls("ask")])
    assert run.exit_code == 10
    resumed = oam("chat", "--resume", run.json["transcript"], stdin="yes\nMore\n", script=ECHO)
    assert resumed.stdout == "<Goyes>\n<More>\n"


def test_a_failed_turn_is_left_out_and_the_rest_is_saved_as_it_comes(oam):
    flags = "--save-transcript", "chat.json"
    script = [{"text": "A"}, {"error": "refusal"}, {"text": "C"}]
    run = oam("chat", *flags, "-i", "Be brief.", stdin="1\n2\n3\n", script=script)
    assert (run.exit_code, run.stdout, run.stderr[:6]) == (0, "A\nC\n", "Error:")
    oam("chat", "--resume", "chat.json", *flags, stdin="4\n", script=ECHO)
    assert said(oam.read("chat.json")) == ["1", "3", "4"]


def test_on_a_terminal_ctrl_c_stops_only_the_answer_and_lines_can_be_edited(oam):
    slow = tool("wait", "echo started >&2; sleep 600")
    script = {"steps": [calls("wait"), calls("ask")]} | ECHO
    flags = "--tool-json", json.dumps(slow), *TOOLS, "--save-transcript", "chat.json"
    terminal = Terminal(oam, "chat", *flags, script=script, env={"OAM_HISTFILE": "history"})
    for shown, keys in [
        ("you>", "First\r"),
        ("→ wait", "\x03"),
        ("(stopped)", ""),
        ("you>", "Second\r"),
        ("Output of ask", ""),
        (">", "\x03"),
        ("(stopped)", ""),
        ("you>", "hird\x01T\r"),
        ("<Third>", ""),
        ("you>", UP),
        ("Third", "!\r"),
        ("<Third!>", ""),
        ("you>", "\x04"),
    ]:
        terminal.expect(shown)
        terminal.type(keys)
    assert terminal.finish()[0] == 0
    assert said(oam.read("chat.json")) == ["Third", "Third!"]
    history = oam.folder / "history"
    assert history.read_text() == "First\nSecond\nThird\nThird!\n"
    assert history.stat().st_mode & 0o777 == 0o600


def test_the_conversation_goes_on_with_another_model_or_stays_with_its_own(oam):
    for name in ("first", "second"):
        byte_model(oam.folder / f"{name}.gguf", "llama", 1024)
    lines = "One\n/model missing\n/model\n/model second.gguf\nTwo\n"
    flags = "-m", "first.gguf", "--max-tokens", "2", "--save-transcript", "chat.json"
    run = oam("chat", *flags, stdin=lines)
    assert "missing: there is no such model" in run.stderr
    assert f"This is {oam.folder}/first.gguf" in run.stdout
    assert f"goes on with {oam.folder}/second.gguf" in run.stdout
    assert said(oam.read("chat.json")) == ["One", "Two"]
    assert "second.gguf" in oam("chat", "--resume", "chat.json", stdin="/model").stdout


def test_only_models_that_can_chat_are_offered(oam):
    byte_model(oam.write("studio/models/org/sound/sound-F16.gguf", b""), "llama", 1024)
    oam.write("studio/models/org/broken/broken-F16.gguf", b"no model")
    embed("Pulls the embedding model.")
    run = oam("chat", stdin="/model", script=ECHO, env={"LMSTUDIO_HOME": f"{oam.folder}/studio"})
    assert [word in run.stdout for word in ("sound", "broken", "MiniLM")] == [True, False, False]


def test_sigterm_ends_a_chat_that_waits_for_a_line(oam):
    terminal = Terminal(oam, "chat", script=ECHO)
    terminal.expect("you>")
    terminal.process.terminate()
    assert terminal.finish()[0] == 143


def test_a_long_chat_seldom_moves_its_cut_so_that_the_cache_holds(smol_path):
    model = open_model(smol_path, context_size=600)
    try:
        agent = Agent("Count.", model=model, max_tokens=2, reserved_response_tokens=50)
        turns = [[*agent.stream(f"What comes after {n}, please?")] for n in range(50)]
    finally:
        model.close()
    assert all(isinstance(turn[0], ModelStep) for turn in turns)
    assert 2 < len({turn[0].step.trimmed_entries for turn in turns}) < 6
    usage = sum((turn[-1].usage for turn in turns[1:]), turns[0][-1].usage)
    assert usage.cached_input_tokens > 0.8 * usage.input_tokens
