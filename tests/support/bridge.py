"""`oam stdio` and `oam websocket` as a game sees them."""

import itertools
import json
import queue
import threading
from contextlib import contextmanager, suppress

KEY = "sesame"


def scripted(*steps, fallback=None):
    return {"type": "scripted", "steps": steps, "fallback": fallback}


def error_of(response):
    return response["error"]["code"], response["error"]["data"]["code"]


class Game:
    """`seen` is all that has come, in order. `tools` answer `tool/call`; others get no answer."""

    def __init__(self, process):
        self.process = process
        self.seen, self.tools = [], {}
        self._ids = itertools.count(1)
        self._lines = queue.SimpleQueue()
        self.is_reading = threading.Event()
        self.is_reading.set()
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def _read(self):
        for line in self.process.stdout:
            self.is_reading.wait()
            self._lines.put(line)
        self._lines.put(None)

    def write(self, data):
        self.process.stdin.write(data)
        self.process.stdin.flush()

    def send(self, **members):
        self.write(json.dumps({"jsonrpc": "2.0"} | members).encode() + b"\n")

    def start(self, method, **params):
        self.send(id=(number := next(self._ids)), method=method, params=params)
        return number

    def next(self):
        """None once the output has ended."""
        if (line := self._lines.get(timeout=240)) is None:
            return None
        self.seen.append(message := json.loads(line))
        if message.get("method") == "tool/call":
            call = message["params"]["call"]
            if call["name"] in self.tools:
                self.send(id=message["id"], **self.tools[call["name"]](**call["arguments"]))
        return message

    def until(self, **members):
        """The first message with these members. A request of the bridge is not a response."""
        wanted = {"method": None} | members
        for message in itertools.chain(self.seen[-200:], iter(self.next, None)):
            if all(message.get(key) == value for key, value in wanted.items()):
                return message
        raise AssertionError(f"the bridge ended before {members}")

    def ask(self, method, **params):
        return self.until(id=self.start(method, **params))

    def __call__(self, method, **params):
        response = self.ask(method, **params)
        assert "result" in response, response
        return response["result"]

    def events(self):
        return [m["params"]["event"] for m in self.seen if m.get("method", "").endswith("/event")]

    def finish(self):
        """Ends the input, and returns the exit code."""
        self.tools = {}
        self.process.stdin.close()
        while self.next():
            pass
        return self.process.wait(60)

    def close(self):
        self.process.kill()
        self.is_reading.set()
        self._reader.join()


@contextmanager
def playing(oam, *flags, **options):
    with (oam.folder / "bridge.log").open("wb") as log:
        process = oam.start("stdio", *flags, stderr=log, **options)
    with suppress(BrokenPipeError), process:
        game = Game(process)
        try:
            yield game
        finally:
            game.close()
    assert "Traceback" not in (oam.folder / "bridge.log").read_text()


@contextmanager
def listening(oam, *flags, script=()):
    """The process, and its port."""
    options = {"script": script, "env": {"OAM_API_KEY": KEY}}
    with oam.start("websocket", "--port=0", *flags, **options) as process:
        try:
            address = process.stdout.readline().decode()
            assert address.startswith("ws://127.0.0.1:")
            yield process, int(address.rpartition(":")[2])
        finally:
            process.terminate()
            assert b"Traceback" not in process.stderr.read()
