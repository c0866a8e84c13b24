"""Freezes the oam of this environment with PyInstaller: build.py FOLDER [MODEL]."""

import shutil
import sys
import tempfile
from pathlib import Path

import PyInstaller.__main__

from oam.core.errors import OamError
from oam.models.choice import local_model_name
from oam.store.gguf_names import choose_gguf, projector_beside
from oam.store.locate import obtain

HERE = Path(__file__).parent


def model_files(name: str) -> list[Path]:
    """The GGUF or all of its parts, and the projector of a model that sees."""
    _, path = obtain(local_model_name(name))
    whole = path.name.partition("-00001-of-")[0]
    beside = [file.name for file in path.parent.iterdir() if file.name.startswith(f"{whole}-0")]
    parts = [path.name] if whole == path.name else choose_gguf(beside, None, name)
    return [*map(path.with_name, parts), *filter(None, [projector_beside(path)])]


def build(folder: Path, model: str | None = None) -> None:
    """The folder appears only once it is whole."""
    files = model_files(model) if model is not None else []
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        places = [f"--distpath={scratch}", f"--workpath={scratch}/work"]
        PyInstaller.__main__.run([str(HERE / "oam.spec"), "--log-level=WARN", *places])
        made = Path(scratch, "oam")
        for file in files:
            (made / "model").mkdir(exist_ok=True)
            shutil.copyfile(file, made / "model" / file.name)
        made.rename(folder)
    print(folder / "oam")


if __name__ == "__main__":
    try:
        build(Path(sys.argv[1]), *sys.argv[2:])
    except (OamError, OSError) as error:
        sys.exit(f"Error: {error}")
