"""Runs the installed `oam` command as a user would."""

import fcntl
import json
import os
import pty
import select
import subprocess
import sys
import termios
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

PROGRAM = str(Path(sys.executable).with_name("oam"))


@dataclass
class Run:
    exit_code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def events(self):
        return [json.loads(line) for line in self.stdout.splitlines()]

    @property
    def error(self):
        return json.loads(self.stderr)["error"]


class Oam:
    def __init__(self, folder, name="oam"):
        self.program = str(Path(PROGRAM).with_name(name))
        self.folder = folder
        self.env = {"OAM_STATE_DIR": str(folder / "state")}

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        if not isinstance(content, bytes):
            content = (content if isinstance(content, str) else json.dumps(content)).encode()
        path.write_bytes(content)
        return path

    def read(self, name):
        return json.loads((self.folder / name).read_text())

    def environment(self, script=None, env=None):
        scripted = {} if script is None else {"OAM_SCRIPT": str(self.write("script.json", script))}
        return os.environ | self.env | scripted | (env or {})

    def start(self, *arguments, script=None, env=None, **streams):
        piped = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [self.program, *map(str, arguments)]
        environment = self.environment(script, env)
        return subprocess.Popen(command, cwd=self.folder, env=environment, **piped | streams)

    def __call__(self, *arguments, stdin=b"", **options):
        with self.start(*arguments, **options) as process:
            return finish(process, stdin)


def finish(process, stdin=b""):
    try:
        out, err = process.communicate(stdin.encode() if isinstance(stdin, str) else stdin, 300)
    finally:
        process.kill()
    run = Run(process.returncode, (out or b"").decode(), (err or b"").decode())
    assert "Traceback" not in run.stderr, run.stderr
    return run


class Terminal:
    """A command on a pseudo-terminal of its own, so that Ctrl-C is a signal."""

    def __init__(self, oam, *arguments, **options):
        self._ours, theirs = pty.openpty()
        termios.tcsetwinsize(theirs, (24, 100))
        streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
        own = {
            "start_new_session": True,
            "preexec_fn": lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        }
        self.process = oam.start(*arguments, **options, **streams, **own)
        os.close(theirs)
        self._screen, self._seen = b"", 0

    def type(self, keys):
        os.write(self._ours, keys.encode() if isinstance(keys, str) else keys)

    def expect(self, text):
        while (at := self._screen.find(text.encode(), self._seen)) < 0:
            assert select.select([self._ours], [], [], 60)[0] and self._read(), self._screen
        self._seen = at + len(text)

    def _read(self):
        with suppress(OSError):  # how Linux says that the other side has closed
            self._screen += (chunk := os.read(self._ours, 4096))
            return chunk

    def finish(self):
        """The exit code, and all that was shown."""
        with self.process:
            while select.select([self._ours], [], [], 30)[0] and self._read():
                pass
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(5)
            self.process.kill()
        os.close(self._ours)
        assert b"Traceback" not in self._screen, self._screen
        return self.process.returncode, self._screen.decode()


def on_a_terminal(oam, typed, *arguments, script=None):
    terminal = Terminal(oam, *arguments, script=script)
    terminal.type(typed)
    return terminal.finish()


def tool(name, command=None, properties=None, **options):
    function = {"name": name, "description": f"The {name} tool."}
    if properties:
        function["parameters"] = {
            "type": "object",
            "properties": properties,
            "required": [*properties],
        }
    block = {"x-oam": {"command": command, **options}} if command else {}
    return {"type": "function", "function": function} | block


def calls(*names, **arguments):
    return {"toolCalls": [{"name": name, "arguments": arguments} for name in names]}


def wait_until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
