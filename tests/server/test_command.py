"""`oam serve` as a process."""

import signal
import socket
import stat
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from support.command import calls, finish, is_gone, tool, wait_until
from support.server import failure, request_bytes, serving_command


def is_refusing(server):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", server.port)) != 0


def test_flags_reach_the_server_and_only_a_made_up_token_is_printed(oam):
    oam.write("tools.json", [tool("key", "echo ${OAM_API_KEY:-withheld}")])
    flags = (
        "--tools",
        "tools.json",
        "--model-alias",
        "gpt-4o-mini=system",
        "--allow-origin",
        "https://app.test",
    )
    script = [calls("key"), {"template": "{toolOutput}"}]
    with serving_command(oam, *flags, script=script, env={"OAM_API_KEY": "hunter2"}) as server:
        assert server.chat().status_code == 401
        headers = {"Authorization": "Bearer hunter2", "Origin": "https://app.test"}
        reply = server.chat(model="gpt-4o-mini", headers=headers).json()
        assert reply["choices"][0]["message"]["content"] == "withheld"
    assert "hunter2" not in (oam.folder / "server.log").read_text()

    with serving_command(oam, "--token-auto", "--footgun", script=[]) as server:
        log = (oam.folder / "server.log").read_text()
        token = log.partition("token: ")[2].split()[0]
        assert (server.chat(headers={"Authorization": token}).status_code, "--footgun" in log) == (
            200,
            True,
        )


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_lets_what_is_running_finish(oam, number):
    oam.write("tools.json", [tool("gate", "until [ -e open ]; do sleep 0.01; done; echo through")])
    script = [calls("gate"), {"template": "{toolOutput}"}]
    with (
        serving_command(oam, "--tools", "tools.json", script=script) as server,
        ThreadPoolExecutor() as pool,
    ):
        running = pool.submit(server.chat)
        wait_until(lambda: server.health()["active_requests"] == 1)
        server.process.send_signal(number)
        wait_until(lambda: is_refusing(server))
        oam.write("open", "")
        assert running.result().json()["choices"][0]["message"]["content"] == "through"
        assert server.process.wait(60) == 0


def test_a_second_ctrl_c_ends_what_is_running(oam):
    oam.write("tools.json", [tool("slow", "echo $$ > pid.part; mv pid.part pid; exec sleep 600")])
    with (
        serving_command(oam, "--tools", "tools.json", script=[calls("slow")]) as server,
        server.connect(request_bytes()),
    ):
        wait_until((oam.folder / "pid").exists)
        server.process.send_signal(signal.SIGINT)
        wait_until(lambda: is_refusing(server))
        server.process.send_signal(signal.SIGINT)
        assert (server.process.wait(30), is_gone(oam.read("pid"))) == (0, True)


def test_a_unix_socket_is_private_and_the_only_listener(oam, monkeypatch):
    monkeypatch.chdir(oam.folder)  # a socket's path must be short
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind("oam.sock")
    with oam.start("serve", "--socket", "oam.sock", script=[]) as process:
        assert process.stdout.readline() == b"unix:oam.sock\n"
        assert stat.S_IMODE((oam.folder / "oam.sock").stat().st_mode) == 0o600
        with httpx2.Client(transport=httpx2.HTTPTransport(uds="oam.sock")) as http:
            assert http.get("http://anything/health").status_code == 200
        assert "another server" in oam("serve", "--socket", "oam.sock", script=[]).stderr
        process.terminate()
        assert finish(process).exit_code == 0
    assert not (oam.folder / "oam.sock").exists()


def test_a_taken_port_or_path_is_left_alone(oam):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        run = oam("serve", "--port", taken.getsockname()[1], script=[])
    assert (run.exit_code, "--port" in run.stderr) == (1, True)
    path = oam.write("notes", "mine")
    assert (oam("serve", "--socket", "notes", script=[]).exit_code, path.read_text()) == (1, "mine")


@pytest.mark.parametrize(
    ("flags", "mention"),
    [
        (["--tools", "tools.json", "--host", "0.0.0.0"], "needs --token"),
        (["--tools", "tools.json", "--no-origin-check"], "needs --token"),
        (["--tools", "tools.json", "--footgun"], "needs --token"),
        (["--tools", "tools.json", "--allowed-origins", "https://a.test,*"], "needs --token"),
        (["--tools", "external.json"], "external.json: $[0].function"),
        (["--api-key", ""], "empty"),
        (["--model-alias", "gpt"], "NAME=MODEL"),
        (["--model-alias", "gpt=other"], "no such model is on disk"),
        (["--allow-origin", "app.test"], "https://app.test"),
    ],
)
def test_an_unsafe_or_senseless_start_is_refused(oam, flags, mention):
    oam.write("tools.json", [tool("a", "true")])
    oam.write("external.json", [tool("a")])
    run = oam("serve", "--port", "0", *flags, script=[])
    assert (run.exit_code, mention in run.stderr) == (2, True)


def test_an_absent_system_model_is_a_503_and_a_bad_file_an_exit(oam):
    with serving_command(oam, "--model", "apple") as server:
        assert (server.http.get("/health").status_code, server.health()["status"]) == (
            503,
            "model_unavailable",
        )
        assert failure(server.chat())[:2] == (503, "model_unavailable")
    assert oam("serve", "--port", "0", "--model", "gone.gguf").exit_code == 3
