# What PyInstaller cannot find by following imports, and what a game should not ship.
from pathlib import Path

from PyInstaller.utils.hooks import (
    collect_data_files,
    collect_dynamic_libs,
    collect_submodules,
    copy_metadata,
)

# Each package's metadata holds its licence.
metadata = [
    (source, target)
    for source, target in copy_metadata("oam", recursive=True)
    if not Path(source).name.startswith("pillow_heif")
]
analysis = Analysis(
    ["entry.py"],
    binaries=collect_dynamic_libs("llama_cpp", search_patterns=["lib*.so", "lib*.dylib"]),
    datas=collect_data_files("oam") + metadata,
    hiddenimports=collect_submodules("oam"),
    pathex=[SPECPATH],  # for the stand-in pillow_heif.py
    # readline is under the GPL; the others are only large.
    excludes=["readline", "tkinter", "setuptools"],
)
program = EXE(PYZ(analysis.pure), analysis.scripts, exclude_binaries=True, name="oam")
COLLECT(program, analysis.binaries, analysis.datas, name="oam")
