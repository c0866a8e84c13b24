"""Files' texts in a prompt, each under its name."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

from oam.attachments.attachment import Content
from oam.core.json import well_formed
from oam.core.words import paragraphs

_FENCED_LINE = re.compile(r"^[ \t]*(=+) .* =+[ \t]*$", re.MULTILINE)
_SHORTEST_FENCE = 3


def framed(contents: Sequence[Content]) -> str:
    """The fence is longer than any in the texts, so that no file can pose as another."""
    contents = [content for content in contents if content.text or content.kind != "image"]
    if not contents:
        return ""
    taken = [len(fence) for content in contents for fence in _FENCED_LINE.findall(content.text)]
    fence = "=" * max(_SHORTEST_FENCE, max(taken, default=0) + 1)
    blocks = []
    for content in contents:
        kind = "" if content.kind == "text" else f" ({content.kind})"
        name = " ".join(well_formed(content.label or content.name).splitlines())
        blocks.append(f"{fence} {name}{kind} {fence}\n{content.text}".strip("\n"))
    return paragraphs(*blocks) + f"\n{fence} end of files {fence}"


def labels(names: Sequence[str]) -> list[str]:
    """What the model calls each file: its path, less the folder that absolute ones share."""
    folders = [Path(name).parent for name in names if Path(name).is_absolute()]
    common = os.path.commonpath(folders) if folders else ""
    return [
        os.path.relpath(name, common) if Path(name).is_absolute() else os.path.normpath(name)
        for name in names
    ]
