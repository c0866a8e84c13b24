"""A file's text in pieces, and some of those pieces as the model is shown them."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import NamedTuple

from msgspec.structs import replace
from semantic_text_splitter import TextSplitter

from oam.attachments.attachment import Content
from oam.core.words import paragraphs
from oam.models.estimate import estimated_tokens


class Passage(NamedTuple):
    """Passages sort into the order of reading."""

    file: int
    """Its file's index."""
    start: int
    text: str

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def split(contents: Sequence[Content], max_tokens: int) -> list[Passage]:
    """At paragraphs where they are short enough, else at lines, sentences or words."""
    passages = []
    for file, content in enumerate(contents):
        # The splitter counts characters, and a token holds fewer of them in some scripts.
        chars = max_tokens * len(content.text) // max(estimated_tokens(content.text), 1)
        for start, text in TextSplitter(max(chars, 1)).chunk_indices(content.text):
            passages.append(Passage(file, start, text))
    return passages


def excerpts(contents: Sequence[Content], passages: Iterable[Passage]) -> list[Content]:
    """The files that these passages are from, each with them alone, and with where they stand."""
    shown = []
    for file, own in groupby(sorted(passages), key=lambda passage: passage.file):
        content = contents[file]
        spans = _joined(content.text, own)
        if content.text[slice(*spans[0])] == content.text.strip():
            shown.append(content)
            continue
        texts = [f"[{_place(content, start)}]\n{content.text[start:end]}" for start, end in spans]
        shown.append(replace(content, text=paragraphs(*texts)))
    return shown


def _joined(text: str, passages: Iterable[Passage]) -> list[tuple[int, int]]:
    """The start and end of each run of neighbours."""
    spans: list[tuple[int, int]] = []
    for passage in passages:
        if spans and not text[spans[-1][1] : passage.start].strip():
            spans[-1] = (spans[-1][0], passage.end)
        else:
            spans.append((passage.start, passage.end))
    return spans


def _place(content: Content, offset: int) -> str:
    if content.page_starts:
        return f"excerpt from page {bisect_right(content.page_starts, offset)}"
    if content.kind == "text":
        line = content.text.count("\n", 0, offset) + 1
        return f"excerpt from line {line}"
    return "excerpt"
