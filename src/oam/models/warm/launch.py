"""Finds the warm process, or starts it. It listens on a socket in a folder of the user's alone."""

import errno
import fcntl
import hashlib
import os
import socket
import stat
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

import oam
from oam.core.settings import cache_folder, profiles_folder, state_folder

_DECIDING_VARIABLES = (
    *("OAM_THREADS", "OAM_GPU_LAYERS", "OAM_MEMORY_", "OAM_CACHE_LIMIT_MB", "OAM_KV_CACHE"),
    "OLLAMA_MODELS",
    *("GGML_", "CUDA_", "HIP_", "OMP_"),
)
"""Prefixes of those that bear on how a model is loaded and run."""


def connect() -> socket.socket:
    """Raises `OSError`. The process may yet turn out to be leaving, or fail to start."""
    path = _folder() / f"{_identity()}.sock"
    with suppress(ConnectionRefusedError, FileNotFoundError):
        return _connected(path)
    with (path.parent / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with suppress(ConnectionRefusedError, FileNotFoundError):  # another caller was first
            return _connected(path)
        dismiss()
        _start(path)
        return _connected(path)


def dismiss() -> None:
    """A process whose socket has gone leaves as soon as its callers have finished."""
    for path in _folder().glob("*.sock"):
        path.unlink(missing_ok=True)


def log_path() -> Path:
    return _folder() / "log"


def _connected(path: Path) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(os.fspath(path))
    except OSError:
        connection.close()
        raise
    return connection


def _start(path: Path) -> None:
    """It is handed a socket that already listens, so callers can connect while it starts."""
    folders = {"OAM_CACHE_DIR": str(cache_folder()), "OAM_STATE_DIR": str(state_folder())}
    with socket.socket(socket.AF_UNIX) as listener, log_path().open("wb") as log:
        listener.bind(os.fspath(path))
        listener.listen(socket.SOMAXCONN)
        arguments = map(str, (listener.fileno(), path, path.stat().st_ino))
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", "oam.models.warm.process", *arguments],
            env=os.environ | folders,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[listener.fileno()],
            start_new_session=True,  # Ctrl-C and a closed terminal are the caller's alone
        )
    threading.Thread(target=process.wait, daemon=True).start()


def _folder() -> Path:
    base = os.environ.get("XDG_RUNTIME_DIR") or os.environ.get("TMPDIR") or "/tmp"
    folder = Path(base, f"oam-{os.getuid()}").absolute()
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
        raise OSError(errno.EACCES, "it is not a folder that only you can enter", str(folder))
    return folder


def _identity() -> str:
    """Of the code and the settings. A caller gets no process that would answer otherwise."""
    package = os.path.dirname(oam.__file__)  # noqa: PTH120 (Path is too slow for so many files)
    sources = [
        f"{folder}/{name}"
        for folder, _, names in os.walk(package)
        for name in names
        if name.endswith(".py")
    ]
    libraries = [folder for folder in sys.path if folder.endswith("-packages")]
    changes = {path: _changed(path) for path in (*sources, *libraries, str(profiles_folder()))}
    variables = {k: v for k, v in os.environ.items() if k.startswith(_DECIDING_VARIABLES)}
    facts = oam.__version__, sys.prefix, cache_folder(), sorted((changes | variables).items())
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]


def _changed(path: str) -> str:
    with suppress(OSError):
        return str(os.stat(path).st_mtime_ns)  # noqa: PTH116
    return ""
