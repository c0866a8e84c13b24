"""The bridge's framing, ordering and `session/…` methods."""

import json

import pytest
from support.bridge import error_of, playing, scripted
from support.command import calls
from support.downloads import SMOL

LAMP = {"name": "lamp", "description": "Light the lamp."}
LIGHTING = scripted(calls("lamp"), {"template": "{toolOutput}"})
ECHO = scripted(fallback={"template": "{prompt}"})
SLOW = scripted(fallback={"text": "Late.", "delayMs": 600_000})


def roles(game, session="s1"):
    entries = game("session/transcript", session=session)["transcript"]["transcript"]["entries"]
    return [entry["role"] for entry in entries]


def test_initialize_lists_methods_that_all_exist(game):
    result = game("initialize", client={"name": "test"}, protocolVersion="1.4")
    methods = result["capabilities"]["methods"]
    assert (result["protocolVersion"], len(methods), methods) == ("1.0", 40, sorted(methods))
    assert result["model"] == game("model/availability")
    for method in set(methods) - {"shutdown"}:
        assert game.ask(method).get("error", {}).get("code") in (None, -32602), method
    assert error_of(game.ask("initialize", protocolVersion="2.0")) == (-32602, "invalid_params")


@pytest.mark.parametrize(
    ("line", "number", "code"),
    [
        (b"{", None, -32700),
        (b'"\xff"', None, -32700),
        (b"[" * 100_000, None, -32700),
        (b'[{"jsonrpc":"2.0","id":7,"method":"ping"}]', None, -32600),
        (b'{"jsonrpc":"2.0","id":null,"method":"ping"}', None, -32600),
        (b'{"jsonrpc":"2.0","id":9007199254740992,"method":"ping"}', None, -32600),
        (b'{"id":7,"method":"ping"}', 7, -32600),
        (b'{"jsonrpc":"2.0","id":7}', 7, -32600),
        (b'{"jsonrpc":"2.0","id":7,"method":"nothing"}', 7, -32601),
        (b'{"jsonrpc":"2.0","id":7,"method":"ping","params":[]}', 7, -32602),
        (b" " * 65 * 2**20 + b"{}", None, -32600),
    ],
    ids=range(11),
)
def test_a_bad_line_gets_one_error_and_the_bridge_lives(game, line, number, code):
    game.write(line + b"\n\n\r\n")
    assert game("ping") == {}
    assert [(m["id"], m.get("error", {}).get("code")) for m in game.seen[:-1]] == [(number, code)]


def test_notifications_and_stray_responses_get_no_answer(game):
    game.send(method="world/create")
    game.send(method="nothing")
    game.send(id="t-9", result={})
    assert len(game("world/list")["worlds"]) == len(game.seen) == 1


def test_pipelined_requests_are_finished_at_the_end_of_input(game):
    game.start("session/create", model=scripted(fallback={"template": "{prompt}", "delayMs": 20}))
    for prompt in "ab":
        game.start("session/respond", session="s1", prompt=prompt)
    assert game.finish() == 0
    assert [message["result"].get("text") for message in game.seen] == [None, "a", "b"]


@pytest.mark.parametrize(
    ("reply", "read"),
    [
        ({"result": {"output": "lit"}}, "lit"),
        ({"result": {"output": {"lit": True}}}, '{"lit":true}'),
        ({"result": {"output": "no oil", "isError": True}}, "Error: no oil"),
        ({"error": {"code": 1, "message": "no oil"}}, "Error: no oil"),
        ({"result": {"lit": 1}}, '{"lit":1}'),
    ],
)
def test_the_game_runs_a_tool(game, reply, read):
    game.tools["lamp"] = lambda: reply
    game("session/create", tools=[LAMP], model=LIGHTING)
    result = game("session/respond", session="s1", prompt="Go", stream=True)
    assert [*result] == ["session", "text", "toolCalls", "usage", "steps"]
    assert result["text"] == read == "".join(e.get("delta", "") for e in game.events())
    order = [m["params"].get("event", {}).get("type", m.get("id")) for m in game.seen[1:6]]
    assert order == ["modelStep", "toolCallStarted", "t-1", "toolCallCompleted", "modelStep"]


def test_a_call_that_times_out_is_cancelled_and_the_turn_goes_on(game):
    game("session/create", tools=[LAMP | {"timeoutSeconds": 0.05}], model=LIGHTING)
    assert "timed out" in game("session/respond", session="s1", prompt="", stream=True)["text"]
    cancel = game.until(method="tool/cancel")
    assert game.seen[game.seen.index(cancel) - 1]["params"]["event"]["record"]["isError"]
    assert [*cancel["params"]] == ["session", "requestId", "id", "callId", "reason"]


def test_the_end_of_input_fails_a_pending_call_at_once(game):
    game("session/create", tools=[LAMP], model=LIGHTING, options={"toolTimeoutSeconds": 0})
    game.start("session/respond", session="s1", prompt="Go")
    game.until(method="tool/call")
    assert game.finish() == 0
    assert "closed its input" in game.seen[-1]["result"]["text"]


def test_cancel_rolls_back_running_and_queued_work(game):
    game("session/create", tools=[LAMP], model=LIGHTING, instructions="Old")
    turn = game.start("session/respond", session="s1", prompt="Go")
    change = game.start("session/setInstructions", session="s1", instructions="New")
    game.until(method="tool/call")
    assert roles(game) == ["instructions", "user", "response"]
    assert game("session/cancel", session="s1") == {"session": "s1", "cancelled": 2}
    assert {m["id"] for m in game.seen if m.get("error")} == {turn, change}
    assert game.until(method="tool/cancel")["params"]["id"] == "t-1"
    (listed,) = game("session/list")["sessions"]
    assert (listed["instructions"], listed["entries"], listed["busy"]) == ("Old", 0, False)


def test_sessions_run_side_by_side_and_shutdown_answers_them_first(game):
    game("session/create", model=SLOW)
    game("session/create", model=ECHO)
    slow = game.start("session/respond", session="s1", prompt="Go")
    assert game("session/respond", session="s2", prompt="Quick")["text"] == "Quick"
    game.write(b'{"jsonrpc":"2.0","id":8,"method":"shutdown"}\n')
    assert game.process.wait(60) == game.finish() == 0
    assert [m["id"] for m in game.seen[-2:]] == [slow, 8]
    assert error_of(game.seen[-2]) == (-32009, "cancelled")


def test_a_structured_answer_streams_and_keeps_the_schemas_order(game):
    schema = {"properties": {"b": {"type": "integer"}, "a": {"type": "string"}}}
    game("session/create", model=scripted({"json": {"a": "x", "b": 1}}))
    result = game(
        "session/respond", session="s1", prompt="", schema=json.dumps(schema), stream=True
    )
    assert result["text"] == '{"b":1,"a":"x"}'
    assert game.events()[-1] == {"type": "partial", "value": result["structured"]}


def test_a_transcript_restores_a_session(game):
    game.tools["lamp"] = lambda: {"result": {"output": "lit"}}
    game("session/create", instructions="Guard.", tools=[LAMP], model=LIGHTING)
    game("session/respond", session="s1", prompt="Go")
    saved = game("session/transcript", session="s1")
    game("session/create", history=saved, model=LIGHTING)
    assert game("session/transcript", session="s2")["transcript"] == saved["transcript"]
    assert game("session/respond", session="s2", prompt="Again")["text"] == "lit"
    game("session/create", history=saved["transcript"], instructions=None, tools=[])
    listed = game("session/list")["sessions"][2]
    assert (listed.get("instructions"), listed["tools"], listed["entries"]) == (None, [], 4)


def test_compact_reset_and_set_tools(game):
    game("session/create", model=scripted(*[{"text": "Yes."}] * 3, {"text": "Three questions."}))
    assert game("session/compact", session="s1")["summary"] is None
    for _ in range(3):
        game("session/respond", session="s1", prompt="Well?")
    assert game("session/compact", session="s1", keepRecentTurns=1)["summary"] == "Three questions."
    assert roles(game) == ["instructions", "user", "response"]
    game("session/reset", session="s1")
    assert roles(game) == []
    assert (
        "no description"
        in game("session/setTools", session="s1", tools=[{"name": "a"}])["warnings"][0]
    )


@pytest.mark.parametrize(
    ("params", "code", "place"),
    [
        ({"options": {"sampling": "hot"}}, -32602, "'options.sampling'"),
        ({"options": {"toolChoice": "lamp"}, "tools": [LAMP]}, -32602, "'options.toolChoice'"),
        ({"options": {"toolChoice": {"tool": "x"}}}, -32602, "'options.toolChoice'"),
        ({"options": {"toolTimeoutSeconds": -1}}, -32602, "'options.toolTimeoutSeconds'"),
        ({"tools": [LAMP, LAMP]}, -32602, "'tools[1].name'"),
        ({"tools": [LAMP | {"execution": "local"}]}, -32602, "'tools[0].execution'"),
        ({"tools": [LAMP | {"parameters": {"$ref": "#/no"}}]}, -32007, "'tools[0].parameters'"),
        ({"model": "other"}, -32602, "'model'"),
        ({"model": scripted({})}, -32602, "'model.steps[0]'"),
        ({"session": "a\nb"}, -32602, "'session'"),
        ({"history": {"transcript": 1}}, -32602, "'history"),
    ],
)
def test_a_bad_parameter_is_named(game, params, code, place):
    error = game.ask("session/create", **params)["error"]
    assert (error["code"], error["message"][: len(place)]) == (code, place)


def test_a_tool_from_the_game_never_runs_a_command(game, oam):
    game.tools["lamp"] = lambda: {"result": {"output": "from the game"}}
    game("session/create", tools=[LAMP | {"x-oam": {"command": "touch ran"}}], model=LIGHTING)
    assert game("session/respond", session="s1", prompt="")["text"] == "from the game"
    assert not (oam.folder / "ran").exists()


def test_the_three_flags(oam):
    flags = "--max-sessions", "1", "--tool-timeout", "0.05", "--no-scripted-models"
    with playing(oam, *flags, script=LIGHTING["steps"]) as game:
        assert error_of(game.ask("session/create", model="scripted"))[0] == -32602
        assert "'other'" in game("session/create", tools=[LAMP], other=1)["warnings"][0]
        assert error_of(game.ask("session/create", session="s1")) == (-32021, "session_exists")
        assert game.ask("session/create")["error"]["data"] == {"code": "session_limit", "limit": 1}
        assert "timed out" in game("session/respond", session="s1", prompt="")["text"]
        assert game("session/delete", session="s1")["deleted"]
        assert error_of(game.ask("session/reset", session="s1")) == (-32020, "session_not_found")


def test_without_a_model_create_warns_and_turns_fail(oam):
    with playing(oam, "--model", "apple") as game:
        assert "unavailable" in game("session/create")["warnings"][0]
        assert error_of(game.ask("session/respond", session="s1", prompt="Hi"))[0] == -32001


def test_on_real_weights_stdout_holds_only_the_protocol(oam, smol_path):
    with playing(oam, "--model", SMOL, "--log-level", "debug") as game:
        game.tools["lamp"] = lambda: {"result": {"output": "lit"}}
        options = {"toolChoice": "required", "maxResponseTokens": 40, "maxToolCalls": 1}
        game("session/create", tools=[LAMP], options=options, prewarm=True)
        result = game("session/respond", session="s1", prompt="Light the lamp.", stream=True)
        assert [record["output"] for record in result["toolCalls"]] == ["lit"]
        assert result["usage"]["cachedInputTokens"] > 100
        assert game.finish() == 0
        assert {message["jsonrpc"] for message in game.seen} == {"2.0"}
