"""Whole-process time and memory of each kind of input: small, large, and ten times large.

On the scripted model, so that this is oam's own share.
"""

import io
import json
import shlex
import sys
import tempfile
import time
from pathlib import Path
from subprocess import DEVNULL

import click
from PIL import Image
from support import pictures
from support.command import Oam, calls, tool

UNRULY = Path(pictures.__file__).with_name("mcp_unruly.py")
LINE = "The ferry leaves at dusk, and the fare is three copper coins for each passenger."
FIELDS = {"city": {"type": "string", "description": LINE}, "days": {"type": "integer"}}


def photo(megapixels):
    width = int((megapixels * 4e6 / 3) ** 0.5)
    noise = Image.effect_noise((width // 4, width * 3 // 16), 60).resize((width, width * 3 // 4))
    noise.convert("RGB").save(output := io.BytesIO(), "JPEG", quality=90)
    return output.getvalue()


def transcript(turns):
    said = [{"type": "text", "text": LINE}]
    entries = [{"role": role, "contents": said} for role in ("user", "response") * turns]
    return {"transcript": {"entries": entries}}


def from_file(flag, content):
    return lambda oam, size: ("respond", flag, oam.write("it", content(size)), "Hi")


def mcp(oam, size):
    names = (f"tool_{n}" for n in range(size))
    return "respond", "--mcp", shlex.join([sys.executable, str(UNRULY), *names]), "Hi"


def chat(oam, size):
    oam.write("stdin", f"{LINE}\n" * size)
    return ("chat",)


def tool_output(oam, size):
    command = tool("data", f"head -c {size}000 /dev/zero | tr '\\0' x", maxOutputChars=10**8)
    return "respond", "--tool-json", json.dumps(command), "Hi"


KINDS = {
    "text, kB": (from_file("-f", lambda n: f"{LINE}\n" * 12 * n), (1, 1000, 10_000)),
    "PDF, pages": (from_file("-f", lambda n: pictures.pdf(*[[LINE] * 40] * n)), (1, 200, 2000)),
    "photo, megapixels": (from_file("--image", photo), (1, 12, 96)),
    "tools": (
        from_file("--tools", lambda n: [tool(f"t{i}", None, FIELDS) for i in range(n)]),
        (3, 100, 1000),
    ),
    "MCP tools": (mcp, (3, 60, 600)),
    "schema, properties": (
        from_file(
            "--schema", lambda n: {"properties": dict.fromkeys(map(str, range(n)), FIELDS["city"])}
        ),
        (5, 500, 5000),
    ),
    "transcript, turns": (from_file("--resume", transcript), (5, 500, 5000)),
    "chat, turns": (chat, (5, 500, 5000)),
    "tool output, kB": (tool_output, (1, 1000, 10_000)),
}


def measured(oam, arguments):
    """Linux only. The peak is sampled, as a child's own count starts at its parent's size."""
    script, peak = {"steps": [calls("data")], "fallback": {"json": {}}}, "0"
    with (oam.folder / "stdin").open("rb") as stdin:
        start = time.perf_counter()
        process = oam.start(*arguments, script=script, stdin=stdin, stdout=DEVNULL, stderr=DEVNULL)
        while process.poll() is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = status.partition("VmHWM:")[2].partition("kB")[0] or peak
            time.sleep(0.005)
    assert process.returncode == 0, arguments
    return f"{time.perf_counter() - start:.2f} s, {int(peak) // 1024} MB"


@click.command(help=__doc__)
@click.argument("kinds", nargs=-1)
def main(kinds):
    for label in kinds or KINDS:
        prepare, sizes = KINDS[label]
        with tempfile.TemporaryDirectory() as folder:
            (oam := Oam(Path(folder))).write("stdin", "")
            figures = (f"{size}: {measured(oam, prepare(oam, size))}" for size in sizes)
            click.echo(f"{label}: {'; '.join(figures)}")


if __name__ == "__main__":
    main()
