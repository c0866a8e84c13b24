"""Servers on a real loopback socket: in a thread, with any model, or as the `oam serve` command."""

import json
import socket
import threading
from contextlib import contextmanager

import anthropic
import httpx2
import openai

from oam import ScriptedModel
from oam.core.transcript import Calls
from oam.server.listeners import listening
from oam.server.run import Server
from oam.server.settings import Settings

CHAT = "/v1/chat/completions"
HI = [{"role": "user", "content": "Hi"}]


class Recorder(ScriptedModel):
    """A scripted model that keeps the steps that it was given."""

    def __init__(self, script, **options):
        super().__init__(script, **options)
        self.steps = []

    def step(self, step):
        self.steps.append(step)
        return super().step(step)

    @property
    def read(self):
        """The last step's entries, as texts and names of calls."""
        entries = self.steps[-1].entries
        return [[c.name for c in e.calls] if isinstance(e, Calls) else e.text for e in entries]


class Served:
    def __init__(self, port, model=None):
        self.port, self.model = port, model
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx2.Client(base_url=self.url, trust_env=False, timeout=120)
        options = {"api_key": "unused", "max_retries": 0, "http_client": self.http}
        self.openai = openai.OpenAI(base_url=f"{self.url}/v1", **options)
        self.anthropic = anthropic.Anthropic(base_url=self.url, **options)

    def post(self, path=CHAT, headers=None, **body):
        kind = {"Content-Type": "application/json"}
        return self.http.post(path, content=json.dumps(body), headers=kind | (headers or {}))

    def chat(self, messages=HI, **body):
        return self.post(messages=messages, **body)

    def health(self):
        return self.http.get("/health").json()

    def connect(self, data=b""):
        connection = socket.create_connection(("127.0.0.1", self.port), timeout=60)
        connection.sendall(data)
        return connection

    def raw(self, data):
        """All that the server sends until it closes the connection."""
        with self.connect(data) as connection, connection.makefile("rb") as reader:
            return reader.read()


def request_bytes(*headers, path=CHAT, **body):
    data = json.dumps({"messages": HI} | body).encode()
    lines = [f"POST {path} HTTP/1.1", "Host: localhost", "Content-Type: application/json"]
    return "\r\n".join([*lines, f"Content-Length: {len(data)}", *headers, "", ""]).encode() + data


def sse(response):
    """The data of each server-sent event."""
    lines = [line[6:] for line in response.text.split("\n") if line.startswith("data: ")]
    return [line if line == "[DONE]" else json.loads(line) for line in lines]


def failure(response):
    error = response.json()["error"]
    return response.status_code, error["code"], error["param"]


@contextmanager
def serving(model, **options):
    model = Recorder(model) if isinstance(model, list | dict) else model
    settings, ready = Settings(port=0, **options), threading.Event()
    # Whatever `host` the guards are told of, the socket itself stays on loopback.
    with listening(Settings(port=0)) as sockets:
        served = Served(sockets[0].getsockname()[1], model)
        server = Server(model, settings, ready.set)
        thread = threading.Thread(target=server.run, args=[sockets])
        thread.start()
        try:
            assert ready.wait(120)
            yield served
        finally:
            served.http.close()
            server.should_exit = True
            thread.join()


@contextmanager
def serving_command(oam, *flags, **options):
    with (oam.folder / "server.log").open("wb") as log:
        process = oam.start("serve", "--port", "0", *flags, stderr=log, **options)
    with process:
        try:
            url = process.stdout.readline().decode()
            served = Served(int(url.rpartition(":")[2].removesuffix("/v1\n")))
            served.process = process
            with served.http:
                yield served
        finally:
            process.kill()
    assert "Traceback" not in (oam.folder / "server.log").read_text()
