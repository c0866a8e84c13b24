"""A web page's text, as Markdown, which keeps its headings, lists and tables."""

import warnings

from bs4 import BeautifulSoup, UnusualUsageWarning
from markdownify import MarkdownConverter

_UNSEEN = ("script", "style", "template", "svg")


def read_html(data: bytes) -> str:
    """The page says which encoding it is in."""
    with warnings.catch_warnings(action="ignore", category=UnusualUsageWarning):
        page = BeautifulSoup(data, "lxml")
    for element in page.find_all(_UNSEEN):
        element.decompose()
    for picture in page.find_all("img"):
        picture.replace_with(str(picture.get("alt") or ""))
    for title in page.find_all("title"):
        title.name = "p"
    converter = MarkdownConverter(
        heading_style="atx",
        strip=["a"],
        escape_asterisks=False,
        escape_underscores=False,
        table_infer_header=True,
        sub_symbol="<sub>",
        sup_symbol="<sup>",
    )
    try:
        return converter.convert_soup(page).strip()
    except RecursionError:
        return page.get_text("\n", strip=True)  # hundreds of tags were never closed
