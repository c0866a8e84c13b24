"""Runs a program as a tool."""

import asyncio
import os

from msgspec import Struct

from oam.core.calls import NO_OUTPUT, ToolCall, ToolOutput
from oam.core.json import dumps
from oam.tools.processes import Child

WITHHELD_VARIABLES = frozenset(
    [
        "OAM_SCRIPT",
        "OAM_API_KEY",
        "OAM_UPSTREAM_API_KEY",
        "OAM_MCP_TOKEN",
        "APFEL_TOKEN",
        "APFEL_MCP_TOKEN",
    ]
)
INPUT_PREFIX = "OAM_INPUT_"
"""Of the variables that hold an MCP config's inputs. They are withheld too."""
MAX_PRINTED_BYTES = 64 * 2**20
_MAX_VARIABLE_BYTES = 100_000  # Linux refuses to start a program with a variable over 128 KiB
_FAILURE_CHARS = 2000
_GRACE_SECONDS = 1.0
_DRAIN_SECONDS = 0.25


class Command(Struct, frozen=True):
    """A program that gets a call's arguments on stdin and answers on stdout."""

    argv: tuple[str, ...]
    cwd: str | None = None
    env: dict[str, str] = {}
    timeout_seconds: float = 30
    max_output_chars: int = 8000
    confirm: bool = False

    async def __call__(self, call: ToolCall) -> ToolOutput:
        """Never raises for the program's faults, and leaves none of its processes behind."""
        arguments = dumps(call.arguments)
        child = _Child(keep_bytes=4 * max(self.max_output_chars, _FAILURE_CHARS) + 8)
        try:
            await child.start(self.argv, self.cwd, self._environment(call, arguments))
        except (OSError, ValueError) as error:
            return ToolOutput.error(f"the command could not start: {error}")
        try:
            child.stdin.write(arguments.encode() + b"\n")
            child.stdin.write_eof()
            in_time, _ = await asyncio.wait(
                [child.exited, child.flooded],
                timeout=self.timeout_seconds,
                return_when=asyncio.FIRST_COMPLETED,
            )
            if child.exited.done():  # a background process may hold the pipes open for ever
                await asyncio.wait([child.closed], timeout=_DRAIN_SECONDS)
        finally:
            await child.end(_GRACE_SECONDS)
        if not in_time:
            return ToolOutput.error(f"the command timed out after {self.timeout_seconds:g} seconds")
        return self._output(child, child.process.get_returncode())

    def _environment(self, call: ToolCall, arguments: str) -> dict[str, str]:
        withheld = WITHHELD_VARIABLES | {"OAM_TOOL_ARGUMENTS"}
        variables = {
            name: value
            for name, value in os.environ.items()
            if name not in withheld and not name.startswith(INPUT_PREFIX)
        }
        variables |= self.env | {"OAM_TOOL_NAME": call.name, "OAM_TOOL_CALL_ID": call.id}
        if len(arguments.encode()) <= _MAX_VARIABLE_BYTES:
            variables["OAM_TOOL_ARGUMENTS"] = arguments
        return variables

    def _output(self, child: _Child, status: int | None) -> ToolOutput:
        stdout, stderr = (
            data.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")
            for data in (child.printed[1], child.printed[2])
        )
        if child.flooded.done():
            return ToolOutput.error(f"the command printed over {MAX_PRINTED_BYTES >> 20} MiB")
        if status:
            ending = f"exited with status {status}" if status > 0 else f"died of signal {-status}"
            detail = (stderr.strip() or stdout.strip())[:_FAILURE_CHARS]
            return ToolOutput.error(f"the command {ending}" + (f": {detail}" if detail else ""))
        text = stdout.removesuffix("\n")
        if len(text) > self.max_output_chars:
            marker = f"[output truncated to {self.max_output_chars} characters]"
            return ToolOutput(f"{text[: self.max_output_chars]}\n{marker}")
        return ToolOutput.from_text(text if text.strip() else NO_OUTPUT)


class _Child(Child):
    """Keeps the start of what a process prints, and drains the rest so that it can finish."""

    def __init__(self, keep_bytes: int) -> None:
        super().__init__()
        self.flooded: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self.printed = {1: bytearray(), 2: bytearray()}
        self._keep_bytes = keep_bytes
        self._total_bytes = 0

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        kept = self.printed[fd]
        kept += data[: self._keep_bytes - len(kept)]
        self._total_bytes += len(data)
        if self._total_bytes > MAX_PRINTED_BYTES and not self.flooded.done():
            self.flooded.set_result(None)
