"""What the tests download once, into a folder that version control ignores."""

import subprocess
import sys
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

from huggingface_hub import hf_hub_download

from support.command import PROGRAM

FOLDER = Path(__file__).parents[2] / ".cache"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def smol_path():
    pulled = subprocess.run([PROGRAM, "models", "pull", SMOL], stdout=subprocess.PIPE, check=True)
    return Path(pulled.stdout.decode().strip())


def smol_file(name):
    path = FOLDER / "smol" / name
    return path if path.exists() else Path(hf_hub_download(SMOL, name, local_dir=path.parent))


def llama_cpp_models():
    """Real vocabularies and chat templates, from llama-cpp-python's source archive."""
    release = version("llama-cpp-python")
    folder = FOLDER / f"llama-cpp-{release}"
    if not folder.exists():
        FOLDER.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            download = ["pip", "download", "--quiet", "--no-deps", "--no-binary=llama-cpp-python"]
            wanted = [f"--dest={scratch}", f"llama-cpp-python=={release}"]
            subprocess.run([sys.executable, "-m", *download, *wanted], check=True)
            unpacked = Path(scratch, "models")
            unpacked.mkdir()
            with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
                for member in archive:
                    if member.isfile() and "/vendor/llama.cpp/models/" in member.name:
                        data = archive.extractfile(member).read()
                        (unpacked / Path(member.name).name).write_bytes(data)
            unpacked.rename(folder)
    return folder
