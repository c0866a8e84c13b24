"""Parses an answer's Markdown for the page, into a tree of elements and text: never into HTML."""

import asyncio
import re
from collections import Counter
from collections.abc import Iterable

from markdown_it import MarkdownIt
from markdown_it.token import Token
from markdown_it.tree import SyntaxTreeNode
from msgspec import Struct
from starlette.requests import Request
from starlette.responses import Response

from oam.core.json import Place
from oam.server.body import parse_body, read_body
from oam.server.errors import bad_field, json_response

MAX_CHARS = 100_000
_MAX_DEPTH = 20
_MAX_CELLS = 50_000


class Element(Struct, omit_defaults=True):
    tag: str
    children: list[Element | str]
    number: str = ""
    """Of an item in a numbered list."""
    language: str = ""
    """Of a block of code."""
    align: str = ""
    """Of a table's cell."""


class _Body(Struct):
    text: str


class _Parser(MarkdownIt):
    def normalizeLink(self, url: str) -> str:
        """An address is shown as it was written."""
        return url

    def normalizeLinkText(self, link: str) -> str:
        return link


_PARSER = (
    _Parser("commonmark", {"html": False, "maxNesting": _MAX_DEPTH})
    .enable(["table", "strikethrough"])
    .disable(["reference", "entity"])  # both would hide what was written
)


async def markdown_response(request: Request) -> Response:
    text = Place("the body").convert(parse_body(await read_body(request)), _Body).text
    if len(text) > MAX_CHARS:
        raise bad_field("invalid_value", "text", f"it is longer than {MAX_CHARS:,} characters")
    return json_response({"blocks": await asyncio.to_thread(_blocks, text)})


def _blocks(text: str) -> list[Element | str]:
    """A block that would lose words, as a table's row with a cell too many does, stays text."""
    lines = re.split(r"\r\n|\r|\n", text)
    # The parser pads each row of a table to the header's width.
    most_cells = len(lines) * max(line.count("|") for line in lines)
    if most_cells > _MAX_CELLS:
        return [Element("p", [text])]
    tokens = _PARSER.parse(text)
    if _depth(tokens) >= _MAX_DEPTH:
        return [Element("p", [text])]
    blocks: list[Element | str] = []
    for node in SyntaxTreeNode(tokens).children:
        assert node.map
        source = "\n".join(lines[node.map[0] : node.map[1]])
        formatted = _converted(node)
        if _letters(source) <= _letters(_all_text(formatted)):
            blocks += formatted
        else:
            blocks.append(Element("p", [source]))
    return blocks


def _depth(tokens: list[Token]) -> int:
    return max((token.level + _depth(token.children or []) for token in tokens), default=0)


def _converted(node: SyntaxTreeNode) -> list[Element | str]:
    children = [part for child in node.children for part in _converted(child)]
    match node.type:
        case "inline":
            return children
        case "text" | "text_special":
            return [node.content] if node.content else []
        case "softbreak" | "hardbreak":
            return ["\n"]
        case "code_inline":
            return [Element("code", [node.content])]
        case "fence" | "code_block":
            return [Element("pre", [node.content.removesuffix("\n")], language=node.info.strip())]
        case "link" | "image":
            return _link(node, children)
        case "list_item":
            return [Element("li", children, number=node.info)]
        case "th" | "td":
            align = str(node.attrs.get("style", "")).removeprefix("text-align:")
            return [Element(node.tag, children, align=align)]
        case _:
            return [Element(node.tag, children)]


def _link(node: SyntaxTreeNode, label: list[Element | str]) -> list[Element | str]:
    """No label hides an address, and an image is only its address."""
    address = str(node.attrs["src" if node.type == "image" else "href"])
    if node.markup == "autolink" or label == [address]:
        return [Element("a", label)]
    title = f" {node.attrs['title']}" if "title" in node.attrs else ""
    return [*label, " (", Element("a", [address]), f"{title})"]


def _all_text(parts: Iterable[Element | str]) -> str:
    return "".join(
        part if isinstance(part, str) else part.number + part.language + _all_text(part.children)
        for part in parts
    )


def _letters(text: str) -> Counter[str]:
    return Counter(filter(str.isalnum, text))
