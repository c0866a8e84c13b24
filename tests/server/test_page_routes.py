"""What the server does for the page. tests_slow/test_page.py drives it in a browser."""

import pytest
from support.server import failure

MARKDOWN = "/page/markdown"


def test_the_page_obeys_the_guards_and_loads_nothing_from_outside(serve):
    http, browser = serve([], token="sesame").http, {"Accept": "text/html"}
    page = http.get("/", headers={"Authorization": "Bearer sesame"})
    assert (page.status_code, "://" in page.text) == (200, False)
    assert page.headers["Content-Security-Policy"].startswith("default-src 'none'")
    asking = http.get("/", headers=browser)
    assert (asking.status_code, asking.text) == (401, page.text)
    assert http.get("/").json()["error"]["code"] == "invalid_api_key"
    assert http.get("/", headers=browser | {"Origin": "https://else.invalid"}).status_code == 403
    assert failure(http.post(MARKDOWN, json={"text": "Hi"})) == (401, "invalid_api_key", None)


def node(tag, *children, **fields):
    return {"tag": tag, "children": [*children]} | fields


def blocks(served, text):
    return served.post(MARKDOWN, text=text).json()["blocks"]


@pytest.mark.parametrize(
    ("text", "block"),
    [
        ("a **b**\n`c`", node("p", "a ", node("strong", "b"), "\n", node("code", "c"))),
        ("```py\nif a:\n  *b*", node("pre", "if a:\n  *b*", language="py")),
        (
            "3. a\n7. b",
            node(
                "ol", node("li", node("p", "a"), number="3"), node("li", node("p", "b"), number="7")
            ),
        ),
        ("[a](http://b.invalid/ü)", node("p", "a", " (", node("a", "http://b.invalid/ü"), ")")),
        ('![a](b.png "c")', node("p", "a", " (", node("a", "b.png"), " c)")),
        ("<http://b.invalid/%41>", node("p", node("a", "http://b.invalid/%41"))),
    ],
)
def test_markdown_becomes_a_tree(echo, text, block):
    assert blocks(echo, text) == [block]


@pytest.mark.parametrize(
    "text",
    [
        "<script>alert(1)</script> <!-- note --> &lt;",
        "[a](javascript:alert(1))",
        "[1]: http://source.invalid",
        "| a |\n|---|\n| b | one cell too many |",
    ],
)
def test_what_markdown_would_run_or_hide_stays_text(echo, text):
    assert blocks(echo, text) == [node("p", text)]


@pytest.mark.parametrize("marks", ["> ", "- ", "*a "])
def test_deep_nesting_stays_text(echo, marks):
    text = marks * 2000 + "b* " * 2000 + "\nafter"
    assert blocks(echo, text) == [node("p", text)]


def test_a_table_that_padding_would_blow_up_stays_text(echo):
    text = "|a" * 300 + "\n" + "|-" * 300 + "\nb" * 200
    assert blocks(echo, text) == [node("p", text)]


def test_markdown_has_a_limit_and_a_shape(echo):
    assert blocks(echo, "a" * 100_000) == [node("p", "a" * 100_000)]
    assert failure(echo.post(MARKDOWN, text="a" * 100_001)) == (400, "invalid_value", "text")
    assert failure(echo.post(MARKDOWN, text=1)) == (400, "invalid_type", "text")
