"""What `oam respond` is given: flags, files and standard input, checked."""

import select
import sys
from pathlib import Path
from typing import cast

from msgspec import Struct

from oam.agent.options import OptionChanges
from oam.cli.terminal import is_terminal, note
from oam.core.calls import ToolOutput
from oam.core.errors import OamError
from oam.core.files import STDIN, parse_json, read_text
from oam.core.json import Place
from oam.tools.definitions import load_tools, parse_tools
from oam.tools.tool import Tool, checked_set

_PATIENCE_SECONDS = 2


class Flags(Struct, frozen=True, kw_only=True):
    prompt: tuple[str, ...]
    instructions: str | None
    tools: str | None
    tool_json: tuple[str, ...]
    tool_choice: str | None
    max_tool_rounds: int | None
    max_tool_calls: int | None
    schema: str | None
    image: tuple[str, ...]
    as_json: bool
    events: bool
    stream: bool
    temperature: float | None
    max_tokens: int | None
    greedy: bool
    save_transcript: str | None
    resume: str | None
    tool_output: tuple[str, ...]
    tool_error: tuple[str, ...]
    ask_tools: bool
    no_stdin: bool
    verbose: bool
    model: str | None
    context_size: int | None
    permissive: bool

    def __post_init__(self) -> None:
        if self.as_json and self.events:
            raise OamError("usage", "--json and --events cannot be used together")
        if (self.tool_output or self.tool_error) and self.resume is None:
            raise OamError("usage", "--tool-output and --tool-error need --resume")
        if len(self._stdin_readers()) > 1:
            readers = " and ".join(self._stdin_readers())
            raise OamError("usage", f"{readers} cannot both read standard input")

    def _stdin_readers(self) -> list[str]:
        files = {"--tools": self.tools, "--schema": self.schema, "--resume": self.resume}
        outputs = [pair for pair in self.tool_output if pair.partition("=")[2] == f"@{STDIN}"]
        return [flag for flag, path in files.items() if path == STDIN] + ["--tool-output"] * len(
            outputs
        )

    def options(self) -> OptionChanges:
        """Only those that were given: a resumed turn keeps its own for the rest."""
        given = {
            "tool_choice": self.tool_choice,
            "max_tool_rounds": self.max_tool_rounds,
            "max_tool_calls": self.max_tool_calls,
            "max_tokens": self.max_tokens,
            "temperature": 0 if self.greedy else self.temperature,
        }
        return cast(OptionChanges, {k: v for k, v in given.items() if v is not None})

    def read_tools(self, saved: tuple[Tool, ...]) -> tuple[Tool, ...] | None:
        """`--tools` replaces the saved tools, and `--tool-json` adds; None if neither is given."""
        if self.tools is None and not self.tool_json:
            return None
        inline = [
            tool
            for text in self.tool_json
            for tool in parse_tools(
                parse_json(text, "--tool-json"), Place("--tool-json"), Path.cwd()
            )
        ]
        kept = [tool for tool in saved if all(tool.name != other.name for other in inline)]
        return checked_set([*(kept if self.tools is None else load_tools(self.tools)), *inline])

    def read_prompt(self) -> str:
        typed, piped = " ".join(self.prompt), ""
        if not (
            self.no_stdin or self._stdin_readers() or sys.stdin is None or is_terminal(sys.stdin)
        ):
            # A slow producer and a pipe that nobody will ever close look the same from here.
            if typed and not select.select([sys.stdin], [], [], _PATIENCE_SECONDS)[0]:
                note("Waiting for standard input, to add it to the prompt; --no-stdin skips it.")
            piped = read_text(STDIN).strip("\n")
        if "\0" in piped:
            raise OamError("invalid_input", "standard input: it holds binary data, not text")
        prompt = "\n\n".join(part for part in (typed, piped) if part.strip())
        if not prompt:
            raise OamError(
                "usage", "there is no prompt; give one as an argument or on standard input"
            )
        return prompt

    def read_outputs(self) -> dict[str, ToolOutput]:
        outputs: dict[str, ToolOutput] = {}
        for flag, pairs, convert in (
            ("--tool-output", self.tool_output, given_output),
            ("--tool-error", self.tool_error, ToolOutput.error),
        ):
            for pair in pairs:
                call_id, equals, value = pair.partition("=")
                if not (call_id and equals):
                    raise OamError(
                        "usage", f"{flag} takes a call's id, '=' and a value, not {pair!r}"
                    )
                if call_id in outputs:
                    raise OamError("usage", f"{flag}: the call {call_id!r} is answered twice")
                outputs[call_id] = convert(value)
        return outputs


def given_output(value: str) -> ToolOutput:
    """Text, JSON, or `@` and a file that holds either."""
    text = read_text(value[1:]).removesuffix("\n") if value.startswith("@") else value
    return ToolOutput.from_text(text)
