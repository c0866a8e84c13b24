"""Past a limit, the refusal is quick: each of these runs under a cap on memory and CPU time."""

import io
import json
import resource
from pathlib import Path

import pytest
from PIL import Image
from support.command import calls, finish, tool
from support.pictures import data_url, pdf, png
from support.server import failure

REPORT = {"template": "{toolOutput}"}


def capped(oam, *arguments, script=(REPORT,), **streams):
    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    with oam.start(*arguments, script=script, preexec_fn=cap, **streams) as process:
        return finish(process, None if streams else b"")


def huge_picture():
    Image.new("1", (12_000, 12_000)).save(output := io.BytesIO(), "PNG")
    return output.getvalue()


def nested(levels, value=None):
    return value if not levels else {"items": nested(levels - 1, value)}


CHOICE = {"anyOf": [{"required": [name]} for name in "abcd"]}


@pytest.mark.parametrize(
    ("flag", "content", "cause"),
    [
        ("--schema", lambda: "[" * 10**6, "nested more than 100 levels"),
        ("--schema", lambda: nested(101, {}), "nested more than 100 levels"),
        ("--schema", lambda: {"allOf": [CHOICE] * 40}, "expands to more than 200,000 nodes"),
        ("--tools", lambda: [tool(f"t{n}") for n in range(100_000)], "more than 1024 tools"),
        ("--image", huge_picture, "more than 100 million pixels"),
        ("--file", lambda: pdf(*[[]] * 10_001), "more than 10000 pages"),
    ],
    ids=["brackets", "depth", "expansion", "tools", "pixels", "pages"],
)
def test_a_file_past_a_limit(oam, flag, content, cause):
    oam.write("it", content())
    run = capped(oam, "respond", flag, "it", "Hi")
    assert (run.exit_code, cause in run.stderr) == (2, True), run.stderr


@pytest.mark.parametrize("flag", ["--tools", "--schema", "--file", "--resume", "--mcp"])
def test_a_file_that_is_too_large(oam, flag):
    with (oam.folder / "it.json").open("wb") as file:
        file.truncate(2**33)
    assert "it.json: larger than" in capped(oam, "respond", flag, "it.json", "Hi").stderr


@pytest.mark.parametrize("command", ["respond", "chat"])
def test_input_without_end(oam, command):
    with Path("/dev/zero").open("rb") as endless:
        run = capped(oam, command, stdin=endless)
    assert (run.exit_code, "64 MiB" in run.stderr) == (2, True)


def test_a_tool_that_prints_without_end(oam):
    flags = "--tool-json", json.dumps(tool("chatter", ["yes"]))
    run = capped(oam, "respond", *flags, "Hi", script=[calls("chatter"), REPORT])
    assert run.stdout == "Error: the command printed over 64 MiB\n"


def test_too_many_images(oam, echo):
    assert "more than 100 images" in oam("respond", *["--image=none"] * 101, "Hi").stderr
    part = {"type": "image_url", "image_url": {"url": data_url(png())}}
    for messages in ([[part] * 101], [[part]] * 101):
        response = echo.chat([{"role": "user", "content": parts} for parts in messages])
        assert failure(response)[0] == 400
        assert "more than 100 images" in response.text


def test_input_at_a_limit_is_saved_and_opens_again(oam):
    oam.write("deep.json", nested(99, {}))
    tools = [tool("deep", "cat deep.json"), tool("ask")]
    flags = "--tool-json", json.dumps(tools), "--schema", "deep.json"
    paused = oam("respond", *flags, "Hi", script=[calls("deep", "ask")]).json
    answer = "--tool-output", f"{paused['calls'][0]['id']}=yes"
    run = oam("respond", "--resume", paused["transcript"], *answer, script=[{"json": []}])
    assert run.stdout == "[]\n"
