"""Runs the installed `oam` command as a user would."""

import json
import os
import pty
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
    def __init__(self, folder):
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
        command = [PROGRAM, *map(str, arguments)]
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


def on_a_terminal(oam, typed, *arguments, script=None):
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (24, 100))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with oam.start(*arguments, script=script, **streams) as process:
        os.close(theirs)
        os.write(ours, typed)
        screen = b""
        with suppress(OSError):  # how Linux says that the other side has closed
            while chunk := os.read(ours, 4096):
                screen += chunk
        os.close(ours)
        return process.wait(60), screen.decode()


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
