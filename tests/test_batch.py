"""`oam batch` and `run_batch`: input, output, resuming, tools and servers."""

import asyncio
import csv
import io
import json
import signal
import threading
import tracemalloc
from dataclasses import dataclass
from pathlib import Path

import pytest
from support.command import Terminal, calls, finish, tool
from support.server import Recorder
from support.upstream import saying, upstream_server

from oam import OamError, ScriptedModel, Tool, function_tool, run_batch
from oam.cli.main import oam as command

ECHO = {"fallback": {"template": "{prompt}"}}
ROWS = "id,text\n1,one\n2,two\n3,three\n"
CATEGORY = {"properties": {"category": {"enum": ["a", "b"]}}, "required": ["category"]}
BATCH = ("batch", "rows.csv", "{text}", "-o", "out.csv")


def table(path):
    return [*csv.reader(io.StringIO(path.read_bytes().decode("utf-8-sig"), newline=""))]


@pytest.fixture
def batch(tmp_path):
    """Runs over `content` as a file, by default on a model that repeats each prompt."""

    def run(content, prompt="{text}", *, name="rows.csv", script=ECHO, **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return run_batch(path, prompt, **{"model": ScriptedModel(script)} | options)

    return run


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out.csv"


def test_fields_become_columns_and_a_failed_row_carries_its_error(oam):
    oam.write("rows.csv", ROWS)
    oam.write("s.json", {"properties": {"n": {"type": "number"}, "tags": {"type": "array"}}})
    script = [
        {"json": {"n": -1.5, "tags": ["x", "y"]}, "delayMs": 50},
        {"error": "refusal", "message": "not this one"},
        {"json": {"n": 3}},
    ]
    run = oam(*BATCH, "--schema", "s.json", script=script)
    assert table(oam.folder / "out.csv") == [
        ["id", "text", "n", "tags", "error"],
        ["1", "one", "-1.5", '["x", "y"]', ""],
        ["2", "two", "", "", "not this one"],
        ["3", "three", "3", "", ""],
    ]
    assert (run.exit_code, run.stdout) == (1, "")
    assert "row 3 failed: not this one" in run.stderr
    assert "2 of 3 rows answered, 1 failed" in run.stderr


def test_it_works_in_a_pipe_and_leaves_no_file(oam):
    oam.write("note.txt", "Shared.")
    flags = ("--format", "jsonl", "-f", "note.txt", "-v")
    run = oam("batch", "-", "Say {text}", *flags, stdin=ROWS, script=ECHO)
    assert [row["id"] for row in run.events] == ["1", "2", "3"]
    assert all("Shared." in row["answer"] for row in run.events)
    assert run.events[2]["answer"].endswith("\n\nSay three")
    assert run.exit_code == 0 and "row 2: Step 0" in run.stderr
    assert not [*oam.folder.glob("*progress*")]


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        ('id,text\n1,"Grüße, 5 €; ok"\n', None),
        ('\ufeffid,text\r\n1,"Grüße, 5 €; ok"\r\n', None),
        ('id,text\r1,"Grüße, 5 €; ok"', None),
        ('id;text\n1;"Grüße, 5 €; ok"\n', None),
        ('sep=;\nid;text\n1;"Grüße, 5 €; ok"\n', None),
        ("id\ttext\r\n1\tGrüße, 5 €; ok\r\n".encode("utf-16"), None),
        ('id,text\n1,"Grüße, 5 €; ok"\n'.encode("cp1252"), "cp1252"),
        ('Tickets of May,,\n\nid, Text ,\n1,"Grüße, 5 €; ok",\n,,\n', None),
        ("text\nGrüße, 5 €; ok\n", None),
        ('{"id": 1, "text": "Grüße, 5 €; ok"}\n\n', None),
    ],
)
def test_a_file_gives_the_same_however_it_was_saved(batch, content, encoding):
    result = batch(content, name="rows.txt", encoding=encoding)
    assert (result.rows[0]["answer"], result.answered, result.failed) == ("Grüße, 5 €; ok", 1, 0)


def test_the_output_is_saved_as_the_input_was_with_its_cells_unchanged(batch, out):
    head = "\ufeffsep=;\r\nMay;;;\r\nid;text;id;"
    rows = '007;"a\nb ""c""";=1+1;\r\n;;;\r\n'
    batch(f"{head}\r\n{rows}", schema=float, script=[{"json": 1.5}], output=out)
    assert out.read_bytes().decode() == (
        f'{head};answer;error\r\n007;"a\nb ""c""";=1+1;;1,5;\r\n;;;;;\r\n'
    )


def test_json_lines_keep_their_values_as_written(batch, tmp_path):
    line = '{"n":1.10,"big":12345678901234567890123,"text":{"k": [1]},"error":"old"'
    batch(line + '}\n{"n":2}\n', name="rows.jsonl", output=tmp_path / "out.jsonl")
    first, second = (tmp_path / "out.jsonl").read_text().splitlines()
    assert first == line + ',"answer":"{\\"k\\": [1]}","error_2":null}'
    assert json.loads(second) == {"n": 2, "error_2": "the row has nothing in {text}"}


@pytest.mark.parametrize("text", ["=1+1", "+49 30", "-2+3", "@SUM(A1)", "\t=1", "\uff1d1"])
def test_model_text_stays_text_in_a_spreadsheet(batch, out, text):
    batch("text\nx\n", script=[{"text": text}], output=out)
    assert table(out)[1][1] == "'" + text
    assert batch("text\nx\n", script=[{"text": text}]).rows[0]["answer"] == text


def test_no_column_is_overwritten_and_no_field_is_lost(batch):
    script = [{"json": {"category": "b", "extra": 1}}]
    assert batch("text,category\nx,a\n", schema=CATEGORY, script=script).rows == [
        {"text": "x", "category": "a", "category_2": "b", "extra": 1, "error": None}
    ]


def test_only_a_columns_name_in_braces_is_filled():
    rows = [{"a b": "{c}", "c": 2}]
    result = run_batch(rows, '{a b} {{c}} {"k": {"n": {c}}} {}', model=ScriptedModel(ECHO))
    assert result.rows[0]["answer"] == '{c} {c} {"k": {"n": 2}} {}'


def test_a_python_type_is_a_schema_and_options_reach_each_row():
    @dataclass
    class Count:
        n: int

    model = Recorder({"fallback": {"json": {"n": 1}}})
    rows = ({"text": word} for word in "ab")
    result = run_batch(rows, "{text}", schema=Count, model=model, instructions="Count.", seed=7)
    assert [row["n"] for row in result.rows] == [1, 1]
    assert [(s.instructions, len(s.entries), s.sampling.seed) for s in model.steps] == [
        ("Count.", 1, 7)
    ] * 2


@pytest.mark.parametrize(
    ("content", "prompt", "words"),
    [
        (ROWS, "{txet}", "did you mean {text}?"),
        (ROWS, "{body}", "It has {id}, {text}"),
        ("id,kind,body\n1,text,hi\n", "{text}", "It has {id}, {kind}, {body}"),
        (ROWS, "Classify", "names no column"),
        ("text,text\na,b\n", "{text}", "several columns are named 'text'"),
        (ROWS + "4,four, and more\n", "{text}", "line 5 has 3 cells, and the header 2"),
        (ROWS + '4,"four\n5,five\n', "{text}", "line 5: a cell opens with a quote"),
        ((ROWS + "4,é\n").encode("cp1252"), "{text}", "line 5: it is not valid UTF-8"),
        (b"PK\x03\x04\x14\x00", "{text}", "save the sheet as CSV"),
        ("\n", "{text}", "it is empty"),
        ('{"text": "a"}\n{"text": \n', "{text}", "line 2: not valid JSON"),
        ('{"text": "a"}\n3\n', "{text}", "line 2: expected a JSON object"),
    ],
)
def test_bad_input_is_refused_before_the_model_is_opened(batch, out, content, prompt, words):
    with pytest.raises(OamError) as caught:
        batch(content, prompt, name="rows", output=out, model=out.with_name("absent.gguf"))
    assert words in caught.value.message
    assert [path.name for path in out.parent.iterdir()] == ["rows"]


def test_an_empty_name_is_not_the_current_folder():
    with pytest.raises(OamError, match="name is empty"):
        run_batch("", "{text}", model=ScriptedModel(ECHO))


def test_a_folder_has_a_row_for_each_file(tmp_path):
    (tmp_path / "sub").mkdir()
    for name, data in {"=a.txt": b"one", "sub/b.md": b"two", "c.bin": b"\0", ".hid": b"x"}.items():
        (tmp_path / name).write_bytes(data)
    model, out = Recorder(ECHO), tmp_path / "out.csv"
    run_batch(tmp_path, "{file}: {text}", model=model, output=out)
    header, first, binary, nested = table(out)
    assert (header, first[0]) == (["file", "answer", "error"], "'=a.txt")
    assert "binary data" in binary[2]
    assert nested[1].startswith("sub/b.md: ") and "two" in nested[1]

    (tmp_path / "sub/b.md").write_text("changed")
    result = run_batch(tmp_path, "{file}: {text}", model=model, output=out)
    assert (result.answered, result.failed, len(model.steps)) == (2, 1, 3)
    assert "changed" in table(out)[3][1]
    (row,) = run_batch(tmp_path / "sub", "Sum it up.", model=model).rows
    assert "changed" in row["answer"] and row["answer"].endswith("\n\nSum it up.")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_the_same_command_goes_on_and_repeats_no_finished_row(oam, stop):
    oam.write("rows.csv", ROWS)
    script = [{"text": "slow", "delayMs": 600_000}, {"text": "first"}, {"text": "first"}]
    with oam.start(*BATCH, "-v", script=script) as process:
        while b"row 4: first" not in (line := process.stderr.readline()):
            assert line
        assert "another batch is using it" in oam(*BATCH, script=script).stderr
        process.send_signal(stop)
        stopped = finish(process)
    if stop == signal.SIGINT:
        assert stopped.exit_code == 130 and "same command goes on" in stopped.stderr
        assert [row[2] for row in table(oam.folder / "out.csv")[1:]] == ["", "first", "first"]
        assert "stopped before" in table(oam.folder / "out.csv")[1][3]
    run = oam(*BATCH, script={"fallback": {"text": "second"}})
    assert run.exit_code == 0 and "2 of 3 rows are done already" in run.stderr
    assert [row[2] for row in table(oam.folder / "out.csv")[1:]] == ["second", "first", "first"]


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"prompt": "Say {text}"}, "prompt"),
        ({"schema": int}, "schema"),
        ({"instructions": "Be brief."}, "instructions"),
        ({"tools": [function_tool(lambda: 1, name="one")]}, "tools"),
        ({"temperature": 1}, "options"),
    ],
)
def test_a_change_is_noticed(batch, out, change, name):
    batch(ROWS, output=out)
    before, script = out.read_bytes(), {"fallback": {"json": 7}}
    with pytest.raises(OamError, match=f"another choice of {name}\\."):
        batch(ROWS, output=out, script=script, **change)
    assert out.read_bytes() == before
    batch(ROWS, output=out, script=script, restart=True, **change)
    assert [row[2] for row in table(out)[1:]] == ["7"] * 3


def test_only_new_and_edited_rows_are_answered_again(batch, out):
    batch(ROWS, output=out, script={"fallback": {"text": "old"}})
    batch("id,text\n3,three\n9,one\n2,TWO\n4,three\n", output=out)
    assert [row[2] for row in table(out)[1:]] == ["old", "old", "TWO", "three"]


def test_a_failed_row_runs_again_only_when_asked(batch, out):
    batch(ROWS, output=out, script=[{"text": "old"}, {"error": "refusal"}, {"text": "old"}])
    assert batch(ROWS, output=out).failed == 1
    assert batch(ROWS, output=out, retry_failed=True, max_tokens=500).failed == 0
    assert [row[2] for row in table(out)[1:]] == ["old", "two", "old"]


def test_nothing_that_a_person_wrote_is_replaced(batch, out):
    with pytest.raises(OamError, match="is the input"):
        batch(ROWS, output=out.with_name("rows.csv"), restart=True)
    batch(ROWS, output=out)
    answered = out.read_text()
    out.write_text("corrected")
    with pytest.raises(OamError, match="has been edited since"):
        batch(ROWS, output=out)
    assert out.read_text() == "corrected"
    out.unlink()
    batch(ROWS, output=out, script=[])
    assert out.read_text() == answered

    (notes := out.with_name("other.csv.progress")).write_text("my own notes")
    with pytest.raises(OamError, match=r"other\.csv\.progress"):
        batch(ROWS, output=out.with_name("other.csv"))
    assert notes.read_text() == "my own notes"


def test_memory_does_not_grow_with_the_rows(tmp_path):
    def peak_bytes(count):
        rows = ({"text": f"{number} " + "word " * 1000} for number in range(count))
        tracemalloc.start()
        try:
            run_batch(rows, "{text}", model=ScriptedModel(ECHO), output=tmp_path / f"{count}.csv")
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak_bytes(20) + 1_000_000 > peak_bytes(420)  # their text alone takes 2 MB


def test_a_tool_that_needs_approval_does_not_run_where_nobody_can_be_asked(oam):
    oam.write("rows.csv", "text\none\n")
    oam.write("tools.json", [tool("wipe", "echo x >> wiped", confirm=True)])
    script = [calls("wipe"), {"text": "Done."}]
    run = oam(*BATCH, "--tools", "tools.json", script=script)
    assert run.exit_code == 1 and not (oam.folder / "wiped").exists()
    assert "--allow-tool wipe" in table(oam.folder / "out.csv")[1][-1]
    flags = ("--tools", "tools.json", "--allow-tool", "wipe", "--retry-failed")
    assert oam(*BATCH, *flags, script=script).exit_code == 0
    assert (oam.folder / "wiped").read_text() == "x\n"
    assert table(oam.folder / "out.csv")[1][2] == '[{"name": "wipe", "arguments": {}}]'


def test_a_terminal_shows_a_bar_and_asks_about_one_row_at_a_time(oam):
    oam.write("rows.csv", ROWS)
    oam.write("tools.json", [tool("wipe", "echo x >> wiped", confirm=True)])
    script = {"steps": [calls("wipe")] * 3, "fallback": {"text": "Done."}}
    terminal = Terminal(oam, *BATCH, "--tools", "tools.json", script=script)
    for row, answer in (("For row 2: 1, one", "n\n"), ("For row 3: 2, two", "a\n")):
        terminal.expect(row)
        terminal.expect("n [reason] = no: ")
        terminal.type(answer)
    exit_code, screen = terminal.finish()
    assert (exit_code, screen.count("Run wipe?")) == (0, 2)
    assert "0/3 rows, ? left" in screen
    assert (oam.folder / "wiped").read_text() == "x\nx\n"
    assert "declined" in table(oam.folder / "out.csv")[1][3]


def test_approve_is_called_for_one_row_at_a_time(batch):
    order = []

    async def approve(call):
        order.append("asked")
        await asyncio.sleep(0.01)
        order.append("decided")
        return True

    wipe = function_tool(lambda: "ok", name="wipe", confirm=True)
    script = {"steps": [calls("wipe")] * 3, "fallback": {"text": "Done."}}
    assert batch(ROWS, script=script, tools=[wipe], approve=approve).answered == 3
    assert order == ["asked", "decided"] * 3


def test_an_external_tool_is_refused(batch):
    with pytest.raises(OamError, match=r"external tools.*: lookup"):
        batch(ROWS, tools=[Tool("lookup")])


def numbered(count):
    return [{"text": str(number)} for number in range(count)]


def echoed(body):
    return saying(body["messages"][-1]["content"])


def test_a_large_server_is_kept_full():
    together = threading.Barrier(40, timeout=60)

    def answer(body):
        if int(body["messages"][-1]["content"]) >= 40:
            together.wait()
        return echoed(body)

    with upstream_server(answer) as server:
        server.socket.listen(128)
        result = run_batch(numbered(80), "{text}", model=server.url)
    assert [row["answer"] for row in result.rows] == [str(number) for number in range(80)]


def test_a_row_that_a_full_server_turns_away_waits():
    refused = set()

    def answer(body):
        text = body["messages"][-1]["content"]
        if text in refused:
            return echoed(body)
        refused.add(text)
        return 429, {"error": "full"}, {"Retry-After": "0"}

    with upstream_server(answer) as server:
        assert run_batch(numbered(3), "{text}", model=server.url, max_attempts=1).answered == 3


def test_a_server_that_goes_away_stops_the_batch_and_fails_no_row(out):
    with upstream_server(lambda body: (502, {}) if server.bodies[1:] else echoed(body)) as server:
        with pytest.raises(OamError) as caught:
            run_batch(numbered(50), "{text}", model=server.url, output=out, parallel=1)
        assert caught.value.code == "model_unavailable"
        assert len(server.bodies) == 4
        server.answer = echoed
        assert run_batch(numbered(3), "{text}", model=server.url, output=out).answered == 3
    assert len(server.bodies) == 6


def test_each_flag_is_documented_or_is_one_of_respond():
    text = (Path(__file__).parents[1] / "docs/batch.md").read_text()
    of_respond = {param.name for param in command.commands["respond"].params}
    own = [p for p in command.commands["batch"].params[2:] if p.name not in of_respond]
    assert own and [p.name for p in own if p.opts[-1] not in text] == []
