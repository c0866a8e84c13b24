"""Whole-process time of `oam --help` and of scripted turns, against importing asyncio."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RUNS = 50
OAM = str(Path(sys.executable).with_name("oam"))
TOOL = {
    "name": "echo",
    "description": "Repeat the text.",
    "parameters": {"type": "object", "properties": {"text": {"type": "string"}}},
    "x-oam": {"command": ["cat"]},
}
CALL = {"toolCalls": [{"name": "echo", "arguments": {"text": "hello"}}]}
BASELINE = 'python -c "import asyncio"'
COMMANDS = {
    BASELINE: ([sys.executable, "-c", "import asyncio"], []),
    "oam --help": ([OAM, "--help"], []),
    "scripted turn": ([OAM, "respond", "Hi"], [{"text": "Hello."}]),
    "scripted turn with a command tool": (
        [OAM, "respond", "--json", "--tool-json", json.dumps(TOOL), "Hi"],
        [CALL, {"template": "{toolOutput}"}],
    ),
}


def main():
    seconds = {label: [] for label in COMMANDS}
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "script.json")
        environment = os.environ | {"OAM_SCRIPT": str(script)}
        for _ in range(RUNS):
            for label, (command, steps) in COMMANDS.items():
                script.write_text(json.dumps(steps))
                start = time.perf_counter()
                subprocess.run(command, env=environment, input=b"", capture_output=True, check=True)
                seconds[label].append(time.perf_counter() - start)
    medians = {label: statistics.median(times) for label, times in seconds.items()}
    for label, median in medians.items():
        print(f"{label}: {median * 1000:.0f} ms, {median / medians[BASELINE]:.2f}x")


if __name__ == "__main__":
    main()
