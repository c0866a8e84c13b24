"""Files that are more than the window holds: picked passages, `--whole` and `--strict`."""

import json
import re

import pytest
from support.command import tool
from support.downloads import SMOL
from support.pictures import pdf
from support.upstream import saying, upstream_server

ECHO = {"fallback": {"template": "{prompt}"}}
WINDOW = ("--context-size", "1024")
FACT = "Dogs may come aboard if they are kept on a leash."
QUESTION = "Can I bring my puppy on the ship?"


def filler(start, count=30):
    return "".join(
        f"Invoice {number} was sent to the accountant, who filed it with the year's receipts.\n\n"
        for number in range(start, start + count)
    )


@pytest.fixture
def docs(oam):
    oam.write("docs/a.txt", filler(100))
    oam.write("docs/rules.txt", f"{filler(200, 15)}{FACT}\n\n{filler(300, 15)}")
    oam.write("docs/z.txt", filler(400))


def test_the_passage_that_answers_is_picked_and_placed_and_the_user_is_told(oam, docs):
    run = oam("respond", "-f", "docs", *WINDOW, QUESTION, script=ECHO)
    assert len(run.stdout) <= 4 * 512 and run.stdout.endswith(f"end of files ===\n\n{QUESTION}\n")
    own = run.stdout.partition("=== docs/rules.txt ===\n")[2].partition(FACT)[0]
    line, before = re.findall(r"\[excerpt from line (\d+)\]\n([^[]*)", own)[-1]
    assert FACT in run.stdout and int(line) + before.count("\n") == 31
    assert re.search(r"reads \d+ passage.*\d+% of docs/rules.txt.*--whole", run.stderr)


def test_a_pdfs_passage_has_its_page(oam):
    pages = [filler(10 * page, 6).split("\n\n") for page in range(9)]
    oam.write("it.pdf", pdf(*pages[:5], [], [FACT] * 12, *pages[5:]))
    run = oam("respond", "-f", "it.pdf", *WINDOW, "--json", QUESTION, script=ECHO)
    assert re.search(rf"\[excerpt from page 7\]\n{FACT}", run.json["text"])
    assert "% of it.pdf" in run.json["warnings"][0]


def test_long_piped_text_is_searched_and_short_piped_text_is_the_question(oam, docs):
    run = oam("respond", *WINDOW, QUESTION, stdin=filler(0, 60) + FACT, script=ECHO)
    assert FACT in run.stdout and "% of standard input" in run.stderr
    assert FACT in oam("respond", "-f", "docs", *WINDOW, stdin=QUESTION, script=ECHO).stdout


def test_a_chat_picks_for_each_line(oam, docs):
    oam.write("docs/z.txt", f"{filler(400)}The cafeteria serves soup at noon.")
    lines = f"{QUESTION}\nWhen is lunch?\n"
    run = oam("chat", "-f", "docs", *WINDOW, stdin=lines, script=ECHO)
    first, _, second = run.stdout.partition(QUESTION)
    assert (FACT in first, "soup" in second, run.stderr.count("passage(s)")) == (True, True, 2)


def test_strict_and_apfel_refuse(oam, apfel, docs):
    flags = ("-f", "docs", *WINDOW)
    assert oam("respond", *flags, "--strict", QUESTION, script=ECHO).exit_code == 5
    assert oam("chat", *flags, "--strict", stdin=QUESTION, script=ECHO).exit_code == 5
    assert apfel(*flags, QUESTION, script=ECHO).exit_code == 4
    assert oam("respond", *flags, "--strict", "--whole", QUESTION, script=ECHO).exit_code == 2


@pytest.mark.parametrize(
    ("words", "cause"), [([], "ask a question"), (["Why? " * 900], "context window holds 1024")]
)
def test_without_a_question_or_without_room_it_exits_5(oam, docs, words, cause):
    run = oam("respond", "-f", "docs", *WINDOW, *words, script=ECHO)
    assert (run.exit_code, cause in run.stderr) == (5, True)


def test_an_embedder_that_cannot_be_had_is_explained(oam, docs):
    env = {"OAM_EMBED_MODEL": "missing.gguf"}
    run = oam("respond", "-f", "docs", *WINDOW, QUESTION, script=ECHO, env=env)
    assert (run.exit_code, "do not fit" in run.stderr, "--whole" in run.stderr) == (3, True, True)


def test_many_tools_leave_room_for_passages(oam, docs):
    oam.write(
        "tools.json", [tool(f"tool_{n}", ["true"], {"a": {"type": "string"}}) for n in range(20)]
    )
    flags = ("--tools", "tools.json", "--context-size", "2048")
    assert FACT in oam("respond", "-f", "docs", *flags, QUESTION, script=ECHO).stdout


def numbers_in(body):
    return re.findall(r"\b[1-4]\d\d\b", body["messages"][-1]["content"])


@pytest.mark.parametrize(("note", "rounds"), [("{} ", 1), ("Invoice {} was filed away. ", 2)])
def test_whole_reads_every_part_once_and_answers_from_the_notes(oam, docs, note, rounds):
    def reply(body):
        is_first_round = "=== docs/" in body["messages"][-1]["content"]
        return saying(
            "".join((note if is_first_round else "{} ").format(n) for n in numbers_in(body))
        )

    with upstream_server(reply) as server:
        run = oam("respond", "-f", "docs", *WINDOW, "--model", server.url, "--whole", "List them.")
    ranges = (range(100, 130), range(200, 215), range(300, 315), range(400, 430))
    assert run.stdout.split() == [str(number) for numbers in ranges for number in numbers]
    assert sum(len(numbers_in(body)) for body in server.bodies) == 90 * (rounds + 1)
    assert all("List them." in json.dumps(body) for body in server.bodies)
    assert re.search(r"all 3 were read in \d+ part", run.stderr)


def test_whole_is_one_turn_where_the_files_fit(oam, docs):
    run = oam("respond", "-f", "docs", "--whole", "Sum up.", script=[{"template": "{prompt}"}])
    assert (run.stdout.count("Invoice"), run.stderr) == (90, "")


def test_notes_that_never_get_shorter_end_in_an_error(oam, docs):
    with upstream_server(lambda body: saying(body["messages"][-1]["content"])) as server:
        run = oam("respond", "-f", "docs", *WINDOW, "--model", server.url, "--whole", "Sum up.")
    assert (run.exit_code, "get no shorter" in run.stderr) == (5, True)


def test_nothing_of_the_files_reaches_the_disk(oam, docs, smol_path):
    """The cache holds tokens, not text, so its size must not depend on the files."""

    def stored(name, *flags):
        home = oam.folder / name
        home.mkdir()
        env = dict.fromkeys(("OAM_CACHE_DIR", "OAM_STATE_DIR", "TMPDIR", "HOME"), str(home))
        common = ("--model", SMOL, "--context-size", "768", "--max-tokens", "1", QUESTION)
        assert oam("respond", *flags, *common, env=env).exit_code == 0
        files = (path for path in home.rglob("*") if path.is_file())
        return sorted(path.stat().st_size for path in files if not path.name.startswith("costs"))

    assert stored("with", "-f", "docs") == stored("without")
