"""What `oam respond` is given: flags, files and standard input, checked."""

import select
import sys
from collections.abc import Sequence
from typing import NamedTuple

from oam.attachments.attachment import Attachment, read_attachment
from oam.cli.console.terminal import is_terminal, note
from oam.cli.given_schema import is_inline
from oam.cli.talking.session_flags import SessionFlags
from oam.core.calls import ToolOutput
from oam.core.errors import OamError
from oam.core.files import STDIN, read_text
from oam.core.words import paragraphs

_PATIENCE_SECONDS = 2


class GivenPrompt(NamedTuple):
    files: list[Attachment]
    typed: str
    piped: str


class Flags(SessionFlags, frozen=True, kw_only=True):
    prompt: tuple[str, ...] = ()
    schema: str | None = None
    messages: str | None = None
    as_json: bool = False
    events: bool = False
    stream: bool = True
    code: bool = False
    count_tokens: bool = False
    strict: bool = False
    whole: bool = False
    tool_output: tuple[str, ...] = ()
    tool_error: tuple[str, ...] = ()
    ask_tools: bool = False
    no_stdin: bool = False
    may_pause: bool = True
    """If not, the tools of a `--messages` body are only counted."""
    piped_first: bool = False
    """Piped text goes before the arguments."""

    def __post_init__(self) -> None:
        super().__post_init__()
        new_input = self.prompt or self.file or self.image or self.resume
        for problem, applies in {
            "--json and --events cannot be used together": self.as_json and self.events,
            "--tool-output and --tool-error need --resume": self.has_outputs and not self.resume,
            "--messages cannot go with a prompt, a file or --resume": self.messages and new_input,
            "--code cannot go with --schema or --events": self.code
            and (self.schema or self.events),
            "--whole cannot go with --strict or --count-tokens": self.whole
            and (self.strict or self.count_tokens),
            "--whole cannot go with --messages or tool outputs": self.whole
            and (self.messages or self.has_outputs),
            "--count-tokens cannot go with tool outputs": self.count_tokens and self.has_outputs,
        }.items():
            if applies:
                raise OamError("usage", problem)

    @property
    def has_outputs(self) -> bool:
        return bool(self.tool_output or self.tool_error)

    def input_files(self) -> list[tuple[str, str]]:
        schema = None if self.schema and is_inline(self.schema) else self.schema
        paths = [("--schema", schema), ("--messages", self.messages)]
        values = [pair.partition("=")[2] for pair in self.tool_output]
        paths += [("--tool-output", value[1:]) for value in values if value.startswith("@")]
        return super().input_files() + [(flag, path) for flag, path in paths if path is not None]

    def read_prompt(self, files: Sequence[Attachment]) -> GivenPrompt:
        typed, piped, files = " ".join(self.prompt), "", [*files]
        if not (self.no_stdin or self.stdin_readers() or not sys.stdin or is_terminal(sys.stdin)):
            # A slow producer and a pipe that nobody will ever close look the same from here.
            if (typed or files) and not select.select([sys.stdin], [], [], _PATIENCE_SECONDS)[0]:
                note("Waiting for standard input, to add it to the prompt; --no-stdin skips it.")
            if (given := read_attachment(STDIN, keeps_html=True)).kind == "text":
                piped = str(given.parts[0]).strip("\n")
            else:
                files.append(given)
        has_text = typed.strip() or piped.strip()
        if not (has_text or any(str(part).strip() for file in files for part in file.parts)):
            raise OamError(
                "usage", "there is no prompt; give one as an argument or on standard input"
            )
        return GivenPrompt(files, typed, piped)

    def joined(self, typed: str, piped: str) -> str:
        texts = (piped, typed) if self.piped_first else (typed, piped)
        return paragraphs(*(text for text in texts if text.strip()))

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
