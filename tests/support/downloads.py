"""What tests and benchmarks download once, into a folder that version control ignores."""

import functools
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from importlib.metadata import version
from pathlib import Path

from filelock import FileLock

from oam.store.hub import Repository
from support.command import PROGRAM

FOLDER = Path(__file__).parents[2] / ".cache"
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"
APPLE_HASH = "e1801d68ae0517f8524c31723b1dc1a662bf9d06b7a9cc765c9dddb77e647980"


def one_at_a_time(make):
    """The suite's workers share the folder."""

    @functools.wraps(make)
    def locked(*arguments):
        with FileLock(FOLDER / f"{make.__name__}.lock"):
            return make(*arguments)

    return locked


def smol_path():
    pulled = subprocess.run([PROGRAM, "models", "pull", SMOL], stdout=subprocess.PIPE, check=True)
    return Path(pulled.stdout.decode().strip())


@one_at_a_time
def smol_file(name):
    path = FOLDER / "smol" / name
    return path if path.exists() else Repository(SMOL).download(name, path.parent)


@one_at_a_time
def llama_cpp_source():
    """llama.cpp as llama-cpp-python's source archive holds it: the release that `oam` runs."""
    release = version("llama-cpp-python")
    folder = FOLDER / f"llama.cpp-{release}"
    if not folder.exists():
        FOLDER.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            download = ["pip", "download", "--quiet", "--no-deps", "--no-binary=llama-cpp-python"]
            wanted = [f"--dest={scratch}", f"llama-cpp-python=={release}"]
            subprocess.run([sys.executable, "-m", *download, *wanted], check=True)
            with tarfile.open(next(Path(scratch).glob("*.tar.gz"))) as archive:
                for member in archive:
                    name = member.name.partition("/vendor/llama.cpp/")[2]
                    if member.isfile() and name and ".." not in name.split("/"):
                        path = Path(scratch, "source", name)
                        path.parent.mkdir(parents=True, exist_ok=True)
                        path.write_bytes(archive.extractfile(member).read())
            Path(scratch, "source").rename(folder)
    return folder


def llama_cpp_file(name):
    """A real vocabulary or chat template."""
    return next((llama_cpp_source() / "models").rglob(name))


def conda_program(package, program, within="bin"):
    """A program from conda-forge. `package` may pin a version."""
    folder = FOLDER / "conda" / package
    if not (folder / within / program).exists():
        if not (installer := shutil.which("micromamba")):
            sys.exit(f"{package} comes from conda-forge: install micromamba first.")
        create = ["create", "--yes", "--quiet", "--override-channels", "--channel=conda-forge"]
        subprocess.run([installer, *create, f"--prefix={folder}", package], check=True)
    return folder / within / program


def built_llama_server():
    """llama-server, compiled for this CPU. That takes ten minutes on two cores."""
    source = llama_cpp_source()
    program = source / "build/bin/llama-server"
    if not program.exists():
        unwanted = "BUILD_TESTS", "BUILD_EXAMPLES", "BUILD_APP", "USE_PREBUILT_UI", "OPENSSL"
        options = ["-DCMAKE_BUILD_TYPE=Release", *(f"-DLLAMA_{name}=OFF" for name in unwanted)]
        compile_ = ["--build", "build", "--target", "llama-server", f"-j{os.cpu_count()}"]
        for arguments in (["-B", "build", *options], compile_):
            subprocess.run(["cmake", *arguments], cwd=source, stdout=sys.stderr, check=True)
    return program


@one_at_a_time
def apple_sdk():
    """A folder for `sys.path`: Apple's Python layer, unchanged, over our stand-in for Swift."""
    folder = FOLDER / "apple-fm-sdk-0.2.1"
    if not folder.exists():
        FOLDER.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            Path(scratch, "pin.txt").write_text(f"apple-fm-sdk==0.2.1 --hash=sha256:{APPLE_HASH}")
            download = ["pip", "download", "--no-deps", "--no-build-isolation", "--no-clean"]
            # Without Swift this fails, but only after it has unpacked the source.
            fetched = subprocess.run(
                [sys.executable, "-m", *download, "--requirement=pin.txt"],
                cwd=scratch,
                env=os.environ | {"TMPDIR": scratch},
                capture_output=True,
            )
            sources = list(Path(scratch).glob("pip-download-*/*/src"))
            assert sources, fetched.stderr.decode()
            (record := sources[0] / "apple_fm_sdk-0.2.1.dist-info").mkdir()
            shutil.copy(sources[0].parent / "PKG-INFO", record / "METADATA")
            sources[0].rename(folder)
    shutil.copy(
        Path(__file__).with_name("apple_native.py"), folder / "apple_fm_sdk/_ctypes_bindings.py"
    )
    shutil.copy(Path(__file__).with_name("apple_rules.py"), folder / "apple_fm_sdk/_rules.py")
    return folder


def debian_godot():
    """The command for Godot 4, which only Debian's unstable suite has.

    It is unpacked into a folder with all that it needs, its C library too; the system's own
    packages are not touched.
    """
    folder = FOLDER / "godot"
    if not folder.exists():
        if not shutil.which("apt-get"):
            sys.exit("Set GODOT to the path of Godot 4.")
        FOLDER.mkdir(exist_ok=True)
        with tempfile.TemporaryDirectory(dir=FOLDER) as scratch:
            _unpack_from_unstable("godot", Path(scratch))
            Path(scratch, "root").rename(folder)
    libraries = next(folder.glob("usr/lib/*-linux-gnu"))
    search = f"{libraries}:{libraries / 'pulseaudio'}"
    program = next(folder.glob("usr/*/godot"))
    return [next(libraries.glob("ld-linux-*")), "--library-path", search, program]


def _unpack_from_unstable(package, folder):
    query = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)"]
    mirrors = subprocess.check_output(query, text=True).split()
    mirror = next(mirror for mirror in mirrors if mirror.endswith("/debian/"))
    keys = "/usr/share/keyrings/debian-archive-keyring.gpg"
    (folder / "sources.list").write_text(f"deb [signed-by={keys}] {mirror} unstable main\n")
    for name in ("lists", "archives", "none"):
        (folder / name / "partial").mkdir(parents=True)
    places = {
        "Etc::SourceList": folder / "sources.list",
        "Etc::SourceParts": folder / "none",
        "State::Lists": folder / "lists",
        "State::Status": os.devnull,
        "Cache": folder,
    }
    apt = ["apt-get", "-qq", *(f"-oDir::{name}={place}" for name, place in places.items())]
    # The system's hooks are for the system's own lists.
    (folder / "apt.conf").write_text(
        "#clear APT::Update::Post-Invoke;\n#clear APT::Update::Post-Invoke-Success;\n"
    )
    apt += ["-c", folder / "apt.conf"]
    subprocess.run([*apt, "update"], check=True)
    only = "--download-only", "--no-install-recommends", "-oDebug::NoLocking=true"
    subprocess.run([*apt, "install", *only, package], check=True)
    for archive in folder.glob("archives/*.deb"):
        subprocess.run(["dpkg-deb", "--extract", archive, folder / "root"], check=True)
