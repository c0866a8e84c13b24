"""A full disk, a kill, and other processes: nothing that was saved is lost."""

import random
import resource
import time

from support.command import finish, wait_until
from support.downloads import SMOL

ECHO = {"fallback": {"template": "{prompt}"}}
SAVING = "--resume", "chat.json", "--save-transcript", "chat.json"
RULES = "-i", "Answer in one word, and be polite to everyone whom you meet. " * 4


def on_a_full_disk(oam, *arguments, **options):
    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000))

    with oam.start(*arguments, preexec_fn=fill, **options) as process:
        return finish(process)


def test_a_full_disk_leaves_the_transcript_as_it_was(oam):
    oam("respond", "--save-transcript", "chat.json", "One", script=ECHO)
    before = oam.read("chat.json")
    run = on_a_full_disk(oam, "respond", *SAVING, "Two " * 999, script=ECHO)
    assert (run.exit_code, "chat.json: cannot be written" in run.stderr) == (1, True)
    assert (oam.read("chat.json"), run.stdout.count("Two")) == (before, 999)
    assert [*oam.folder.rglob("*.part")] == []


def test_a_kill_while_saving_loses_no_earlier_turn(oam):
    def entries():
        return len(oam.read("chat.json")["transcript"]["transcript"]["entries"])

    flags = "--save-transcript", "chat.json", "--context-size", "1000000"
    oam("respond", *flags, stdin="Long. " * 100_000, script=ECHO)
    pause = random.Random(1).random
    for _ in range(4):
        count = entries()
        with oam.start("chat", *SAVING, script=ECHO) as process:
            process.stdin.write(b"More\n" * 999)
            process.stdin.flush()
            wait_until(lambda: entries() > count)  # noqa: B023
            time.sleep(pause() / 20)
            process.kill()
        assert entries() > count
    assert oam("respond", *SAVING, "Last", script=ECHO).stdout == "Last\n"
    assert [path for path in oam.folder.glob(".*.part") if path.stat().st_size] == []


def test_processes_share_a_cache_that_is_full_damaged_or_being_cleared(oam, smol_path):
    oam.env |= {"OAM_MODEL": SMOL, "OAM_CACHE_DIR": str(oam.folder / "cache"), "OAM_THREADS": "1"}
    asking = "respond", "--json", "-g", "--max-tokens", "2", *RULES, "The capital of France?"
    expected = on_a_full_disk(oam, *asking).json["text"]
    assert oam("cache", "--json").json["entries"] == 0
    processes = [oam.start(*command) for command in (asking, ("cache", "clear"), asking, asking)]
    runs = [finish(process) for process in processes]
    assert [run.json["text"] for run in runs if "{" in run.stdout] == [expected] * 3
    warm = oam(*asking).json
    assert (warm["text"], warm["usage"]["cachedInputTokens"] > 40) == (expected, True)
    for path in (oam.folder / "cache").glob("*/*/*"):
        path.write_bytes(path.read_bytes()[:-9] + b"damaged!!")
    cold = oam(*asking).json
    assert (cold["text"], cold["usage"]["cachedInputTokens"]) == (expected, 0)
