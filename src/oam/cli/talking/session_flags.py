"""What `oam respond` and `oam chat` are both given."""

from pathlib import Path
from typing import cast

from msgspec import Struct

from oam.agent.options import OptionChanges
from oam.core.errors import OamError
from oam.core.files import STDIN, parse_json
from oam.core.json import Place
from oam.core.strategy import Strategy
from oam.tools.definitions import load_tools, parse_tools
from oam.tools.tool import Tool, checked_set


class SessionFlags(Struct, frozen=True, kw_only=True):
    instructions: str | None = None
    tools: str | None = None
    tool_json: tuple[str, ...] = ()
    mcp: tuple[str, ...] = ()
    mcp_token: str | None = None
    mcp_timeout: float | None = None
    allow_tool: tuple[str, ...] = ()
    hide_tool: tuple[str, ...] = ()
    tool_choice: str | None = None
    max_tool_rounds: int | None = None
    max_tool_calls: int | None = None
    guards: tuple[str, ...] | None = None
    file: tuple[str, ...] = ()
    image: tuple[str, ...] = ()
    temperature: float | None = None
    top_p: float | None = None
    seed: int | None = None
    greedy: bool = False
    max_tokens: int | None = None
    think: bool = False
    think_budget: int | None = None
    context_strategy: Strategy | None = None
    context_max_turns: int | None = None
    context_output_reserve: int | None = None
    save_transcript: str | None = None
    resume: str | None = None
    verbose: bool = False
    model: str | None = None
    context_size: int | None = None
    permissive: bool = False
    retries: int | None = None
    """Of each step while the model is busy, in place of the turn's second attempt."""
    takes_config: bool = False
    """It may use the warm process, and the config file's MCP servers."""

    def __post_init__(self) -> None:
        if len(readers := self.stdin_readers()) > 1:
            raise OamError("usage", f"{' and '.join(readers)} cannot both read standard input")
        if self.greedy and self.temperature:
            raise OamError("usage", "--greedy cannot go with a --temperature above 0")

    def input_files(self) -> list[tuple[str, str]]:
        """Each flag with its path, but for the transcript that is resumed."""
        paths = [("--file", path) for path in self.file] + [("--image", p) for p in self.image]
        return paths if self.tools is None else [("--tools", self.tools), *paths]

    def stdin_readers(self) -> list[str]:
        paths = [*self.input_files(), ("--resume", self.resume)]
        return [flag for flag, path in paths if path == STDIN]

    def options(self) -> OptionChanges:
        """Only those that were given: a resumed turn keeps its own for the rest."""
        implied = "sliding-window" if self.context_max_turns else None
        given = {
            "tool_choice": self.tool_choice,
            "max_tool_rounds": self.max_tool_rounds,
            "max_tool_calls": self.max_tool_calls,
            "guards": self.guards,
            "max_tokens": self.max_tokens,
            "think": self.think_budget or self.think or None,
            "temperature": 0 if self.greedy else self.temperature,
            "top_p": self.top_p,
            "seed": self.seed,
            "context_strategy": self.context_strategy or implied,
            "context_max_messages": self.context_max_turns,
            "reserved_response_tokens": self.context_output_reserve,
            "max_attempts": None if self.retries is None else 1,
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
