"""From what `-f` is given, a file, a folder or a pattern, to the files."""

import glob
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from pathspec import GitIgnoreSpec

from oam.core.errors import OamError
from oam.core.files import STDIN

MAX_FILES = 10_000
_WILDCARDS = frozenset("*?[")

_Rules = tuple[tuple[Path, GitIgnoreSpec], ...]
"""Each .gitignore that applies, with its folder, from the outermost."""


class Found(NamedTuple):
    path: str
    is_named: bool
    """The user has named this very file, so it is an error if it cannot be read."""


class Listing(NamedTuple):
    files: list[Found]
    passed_over: list[str]
    """What a folder holds that is hidden, ignored by git, or no plain file."""


def list_files(given: Sequence[str]) -> Listing:
    """In the order given, a folder's or pattern's by name, and each file once."""
    files: dict[str, Found] = {}
    passed_over: list[str] = []
    for text in given:
        is_empty = True
        for found in _expanded(text, passed_over):
            is_empty = False
            key = found.path if found.path == STDIN else os.path.realpath(found.path)
            if key not in files or found.is_named:
                files[key] = found
            if len(files) > MAX_FILES:
                raise OamError("invalid_input", f"{text}: more than {MAX_FILES} files in all")
        if is_empty and _is_pattern(text):
            raise OamError("invalid_input", f"{text}: no file has this name or matches it")
        if is_empty:
            problem = "the folder holds no files, or only hidden ones and ones that git ignores"
            raise OamError("invalid_input", f"{text}: {problem}")
    return Listing([*files.values()], passed_over)


def _is_pattern(text: str) -> bool:
    return not _WILDCARDS.isdisjoint(text) and not os.path.lexists(text)


def _expanded(text: str, passed_over: list[str]) -> Iterator[Found]:
    if _is_pattern(text):
        # Unlike Path's, this glob takes absolute patterns, and skips hidden files as a shell does.
        matches = glob.glob(os.path.expanduser(text), recursive=True)  # noqa: PTH111, PTH207
        for match in sorted(map(Path, matches)):
            yield from _files_at(match, (), passed_over)
    elif text != STDIN and os.path.isdir(text):  # noqa: PTH112 (Path's raises for an overlong name)
        yield from _files_in(Path(text), (), passed_over)
    else:
        yield Found(text, is_named=True)


def _files_at(path: Path, rules: _Rules, passed_over: list[str]) -> Iterator[Found]:
    if os.path.isfile(path):  # noqa: PTH113 (Path's raises where it may not look)
        yield Found(f"./{path}" if str(path) == STDIN else str(path), is_named=False)
    elif os.path.isdir(path) and not path.is_symlink():  # noqa: PTH112
        yield from _files_in(path, rules, passed_over)
    else:
        passed_over.append(str(path))


def _files_in(folder: Path, rules: _Rules, passed_over: list[str]) -> Iterator[Found]:
    try:
        entries = sorted(folder.iterdir())
        if (ignore_file := folder / ".gitignore").is_file():
            lines = ignore_file.read_text("utf-8-sig", errors="replace").splitlines()
            rules += ((folder, GitIgnoreSpec.from_lines(lines)),)
    except OSError as error:
        problem = f"cannot be read: {error.strerror}"
        raise OamError("invalid_input", f"{error.filename}: {problem}") from None
    except ValueError as error:
        raise OamError("invalid_input", f"{ignore_file}: {error}") from None
    for path in entries:
        if path.name.startswith(".") or _is_ignored(path, rules):
            passed_over.append(str(path))
        else:
            yield from _files_at(path, rules, passed_over)


def _is_ignored(path: Path, rules: _Rules) -> bool:
    ending = "/" if os.path.isdir(path) else ""  # noqa: PTH112
    for folder, spec in reversed(rules):
        verdict = spec.check_file(f"{path.relative_to(folder)}{ending}").include
        if verdict is not None:
            return verdict
    return False
