"""`oam websocket`: the bridge's messages in frames, behind the server's guards."""

import json
import socket
from contextlib import ExitStack

import pytest
from support.bridge import KEY, listening, scripted
from support.command import Oam, calls
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

from oam.bridge.bridge import MAX_LINE_BYTES
from oam.bridge.websocket import MAX_CONNECTIONS

BEARER = {"Authorization": f"Bearer {KEY}"}


@pytest.fixture(scope="module")
def port(tmp_path_factory):
    with listening(Oam(tmp_path_factory.mktemp("websocket"))) as (_, port):
        yield port


def joined(port, headers=BEARER, host="127.0.0.1"):
    """`host` is only what the handshake names: the socket is always the listener's."""
    ours = socket.create_connection(("127.0.0.1", port))
    return connect(f"ws://{host}:{port}", sock=ours, additional_headers=headers)


def refusal(port, **options):
    with pytest.raises(InvalidStatus) as raised, joined(port, **options):
        pass
    response = raised.value.response
    return response.status_code, json.loads(response.body)["error"]["code"]


def ask(game, method, **params):
    """The next message, whatever it is."""
    game.send(json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}, indent=1))
    return json.loads(game.recv(60))


def test_a_turn_with_a_tool(port):
    model = scripted(calls("fare"), {"template": "It is {toolOutput}"})
    with joined(port) as game:
        ask(game, "session/create", session="a", model=model, tools=[{"name": "fare"}])
        call = ask(game, "session/respond", session="a", prompt="How much?")
        game.send(json.dumps({"jsonrpc": "2.0", "id": call["id"], "result": {"output": "3 €"}}))
        frame = game.recv(60)
    assert isinstance(frame, str)
    assert json.loads(frame)["result"]["text"] == "It is 3 €"


def test_each_connection_has_its_own_worlds_and_shutdown(port):
    with joined(port) as first, joined(port) as second:
        ask(first, "world/create", world="w")
        assert ask(second, "world/list")["result"] == {"worlds": []}
        assert ask(second, "shutdown")["result"] == {}
        with pytest.raises(ConnectionClosed):
            second.recv(60)
        assert len(ask(first, "world/list")["result"]["worlds"]) == 1


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"headers": {}}, (401, "invalid_api_key")),
        ({"headers": {"Authorization": "Bearer wrong"}}, (401, "invalid_api_key")),
        ({"headers": BEARER | {"Origin": "https://game.test"}}, (403, "origin_not_allowed")),
        ({"host": "game.test"}, (403, "host_not_allowed")),
    ],
)
def test_the_guards_refuse(port, options, expected):
    assert refusal(port, **options) == expected


def test_a_bad_frame_gets_an_error_and_a_huge_one_ends_the_connection(port):
    with joined(port) as game:
        game.send(b"\xff")
        assert json.loads(game.recv(60))["error"]["data"]["code"] == "parse_error"
        with pytest.raises(ConnectionClosed) as raised:
            game.socket.sendall(b"\x81\xff" + (MAX_LINE_BYTES + 1).to_bytes(8) + b"mask")
            game.recv(60)
    assert raised.value.rcvd.code == 1009


def test_connections_are_limited(port):
    with ExitStack() as stack:
        for _ in range(MAX_CONNECTIONS):
            stack.enter_context(joined(port))
        assert refusal(port) == (429, "rate_limited")


def test_once_ends_with_its_game_even_in_the_middle_of_a_call(oam):
    with listening(oam, "--once") as (process, port):
        assert refusal(port, headers={})[0] == 401
        with joined(port) as game:
            assert refusal(port)[0] == 429
            model = scripted(calls("fare"))
            ask(game, "session/create", session="a", model=model, tools=[{"name": "fare"}])
            assert ask(game, "session/respond", session="a", prompt="?")["method"] == "tool/call"
        assert process.wait(60) == 0


def test_a_taken_port_is_an_error(oam, port):
    assert "in use" in oam("websocket", f"--port={port}", script=[]).stderr
