"""Notices file names among a command's words, as `-f docs/*.md` leaves all but the first."""

import os
from collections.abc import Sequence

from oam.core.errors import OamError
from oam.core.words import first_few


def check_stray_paths(words: Sequence[str], *, has_files: bool) -> list[str]:
    """Refuses what a shell's pattern would leave. Of a name in a sentence, returns a notice."""
    paths = [word for word in words if os.path.isfile(word)]  # noqa: PTH113 (a word may be too long)
    if not paths:
        return []
    names = first_few(paths)
    if has_files and (words[0] in paths or words[-1] in paths):
        raise OamError(
            "usage",
            f"-f takes one path, so only the names of these would be sent: {names}. Put a pattern"
            " in quotes, as in -f 'docs/*.md', or give each file its own -f; to send a name, put"
            " the whole prompt in quotes",
        )
    return [f"only the names of these files are sent, since they have no -f: {names}"]
