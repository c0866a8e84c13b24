"""The `oam` of a bundle."""

import os
import runpy
import sys
from pathlib import Path

from oam.cli.main import main

# PyInstaller points this at the bundle's own libraries, which would break a tool's command.
if (libraries := os.environ.pop("LD_LIBRARY_PATH_ORIG", None)) is None:
    os.environ.pop("LD_LIBRARY_PATH", None)
else:
    os.environ["LD_LIBRARY_PATH"] = libraries

if (model := Path(sys.executable).with_name("model")).is_dir():
    os.environ.setdefault("OAM_MODEL", str(model))

# How the C library starts the program that OAM_PYTHON names.
if sys.argv[1:] == ["-P", "-m", "oam.bridge.embedded"]:
    runpy.run_module("oam.bridge.embedded", run_name="__main__")
else:
    main()
