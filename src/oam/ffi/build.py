"""Compiles the C library against this installation of `oam`."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from oam import __version__
from oam.core.errors import OamError

HEADER = "open_apple_models.h"


def build(folder: Path) -> list[Path]:
    """Returns the library and the header."""
    is_mac, sources = sys.platform == "darwin", Path(__file__).parent
    library = folder / f"libOpenAppleModelsFFI.{'dylib' if is_mac else 'so'}"
    compiler = shlex.split(os.environ.get("CC") or "cc")
    if not shutil.which(compiler[0]):
        raise OamError(
            "io_error", f"there is no C compiler {compiler[0]!r}; install one, or set CC"
        )
    folder.mkdir(parents=True, exist_ok=True)
    name = f"-Wl,-install_name,@rpath/{library.name}" if is_mac else f"-Wl,-soname,{library.name}"
    values = [f"-DOAM_PYTHON={_literal(sys.executable)}", f"-DOAM_VERSION={_literal(__version__)}"]
    flags = ["-shared", "-fPIC", "-O2", "-pthread", name, *values]
    run = subprocess.run(
        [*compiler, *flags, sources / "shell.c", "-o", library.absolute()],
        capture_output=True,
        errors="replace",
    )
    if run.returncode:
        raise OamError("io_error", f"the C library did not compile:\n{run.stderr.strip()}")
    return [library, Path(shutil.copyfile(sources / HEADER, folder / HEADER))]


def _literal(text: str) -> str:
    return '"' + "".join(f"\\{byte:03o}" for byte in os.fsencode(text)) + '"'
