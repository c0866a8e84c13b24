"""Finds the code in an answer."""

import re
import textwrap

from oam.core.errors import OamError

# A block that the token limit cut off has no closing fence.
_BLOCK = re.compile(
    r"^[ \t]*(?P<fence>`{3,}|~{3,})[ \t]*(?P<language>[^\s`]*)[^\n`]*\n"
    r"(?P<code>.*?)(?:^[ \t]*(?P=fence)[`~]*[ \t]*$|\Z)",
    re.MULTILINE | re.DOTALL,
)
_INLINE = re.compile(r"(`+)([^`]+)\1")


class NoCode(OamError):
    def __init__(self) -> None:
        super().__init__("generation_failed", "the answer is empty, so there is no code to print")


def first_block(answer: str) -> tuple[str, str]:
    """The language, which may be empty, and the code. Without a block, that is the whole answer."""
    language, code = "", answer.strip()
    if block := _BLOCK.search(answer.replace("\r\n", "\n")):
        language, code = block["language"], textwrap.dedent(block["code"]).strip("\n")
    elif span := _INLINE.fullmatch(code):
        code = span[2]
    if not code.strip():
        raise NoCode
    return language, code
