"""llama-server and Ollama on loopback, for the slow suite and the benchmark."""

import os
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import psutil

from support.downloads import conda_program

OLLAMA_MODEL = "tested"


@contextmanager
def llama_server(program, gguf, *flags):
    """Yields the URL and the process."""
    port = free_port()
    command = [program, "--model", gguf, "--host", "127.0.0.1", "--port", port, "--offline", *flags]
    with _running(command, f"http://127.0.0.1:{port}/health") as process:
        yield f"http://127.0.0.1:{port}/v1", process


@contextmanager
def ollama(gguf, modelfile="", **settings):
    """Yields the URL and the process. It keeps its files in a folder of its own."""
    program, host = conda_program("ollama=0.24.0", "ollama"), f"127.0.0.1:{free_port()}"
    with tempfile.TemporaryDirectory() as home:
        environment = os.environ | settings
        environment |= {"HOME": home, "OLLAMA_HOST": host, "OLLAMA_NO_CLOUD": "1"}
        Path(home, "Modelfile").write_text(f"FROM {gguf}\n{modelfile}")
        with _running([program, "serve"], f"http://{host}/api/version", environment) as process:
            create = [program, "create", OLLAMA_MODEL]
            subprocess.run(create, cwd=home, env=environment, capture_output=True, check=True)
            yield f"http://{host}/v1#{OLLAMA_MODEL}", process


def family_of(process):
    parent = psutil.Process(process.pid)
    return [parent, *parent.children(recursive=True)]


@contextmanager
def _running(command, ready_url, environment=None):
    with tempfile.TemporaryFile() as log:
        streams = {"stdout": log, "stderr": log}
        with subprocess.Popen([*map(str, command)], env=environment, **streams) as process:
            try:
                while not _answers(ready_url):
                    log.seek(0)
                    assert process.poll() is None, log.read().decode()[-2000:]
                    time.sleep(0.2)
                yield process
            finally:
                with suppress(psutil.Error):
                    for member in family_of(process):
                        member.kill()


def _answers(url):
    with suppress(httpx2.HTTPError):
        return httpx2.get(url, trust_env=False).is_success
    return False


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]
