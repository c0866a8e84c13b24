"""From `apfel`'s flags to `oam`'s own."""

import sys
from typing import Any

from oam.agent.trimming import ContextPolicy
from oam.cli.apfel import MODEL, VERSION
from oam.cli.apfel.printers import ApfelPrinter, banner
from oam.cli.console.terminal import is_terminal, write
from oam.cli.talking import respond_turn
from oam.cli.talking.respond_input import Flags
from oam.core.errors import OamError
from oam.core.files import read_text
from oam.core.json import dumps
from oam.models.choice import availability, is_remote
from oam.models.model import Unavailable

Given = dict[str, Any]

_MODES = ("stream", "chat", "serve", "count_tokens", "model_info")
_SAMPLING = ("temperature", "top_p", "seed", "max_tokens")
_CONTEXT = ("context_strategy", "context_max_turns", "context_output_reserve")
_MODEL = ("model", "context_size", "permissive", "mcp", "mcp_token", "allow_tool", "hide_tool")
_GUARDS = ("token_auto", "public_health", "allowed_origins", "cors", "no_origin_check", "footgun")
_CLASHES = {
    "serve": (
        *("prompt", "file", "system_prompt", "system_file", "messages", "schema", "code"),
        *(*_SAMPLING, *_CONTEXT, "context_status"),
    ),
    "messages": ("prompt", "file", "chat"),
    "schema": ("stream", "chat", "mcp", "code"),
    "code": ("stream", "chat"),
    "chat": ("prompt",),
    "system_prompt": ("system_file",),
}
_MCP_SECONDS, _MOST_MCP_SECONDS = 5, 300


def check_flags(given: Given) -> None:
    def is_given(name: str) -> bool:
        return given[name] is not False and given[name] not in (None, ())

    def shown(name: str) -> str:
        return (
            "a prompt"
            if name == "prompt"
            else f"--{name.removesuffix('_prompt')}".replace("_", "-")
        )

    clashes = [(mode, other) for n, mode in enumerate(_MODES) for other in _MODES[n + 1 :]]
    clashes += [(name, other) for name, others in _CLASHES.items() for other in others]
    for pair in clashes:
        if all(map(is_given, pair)):
            raise OamError("usage", " cannot go with ".join(map(shown, pair)))
    if given["strict"] and not given["count_tokens"]:
        raise OamError("usage", "--strict needs --count-tokens")


def run_mode(given: Given) -> int:
    given["mcp_timeout"] = min(given["mcp_timeout"] or _MCP_SECONDS, _MOST_MCP_SECONDS)
    if given["model_info"]:
        return _describe(given)
    if given["serve"]:
        return _serve(given)

    def printer() -> ApfelPrinter:
        return ApfelPrinter(given, is_on_device=not is_remote(given["model"]))

    shared = _picked(given, *_SAMPLING, *_CONTEXT, *_MODEL, "mcp_timeout", "file")
    path, reserve = given["system_file"], given["context_output_reserve"]
    shared |= {
        "instructions": given["system_prompt"] if path is None else read_text(path).strip(),
        "temperature": given["temperature"] and min(given["temperature"], 2),
        "context_output_reserve": ContextPolicy().reserved_tokens if reserve is None else reserve,
        "retries": given["retry"] or (None if given["schema"] else 0),
        "strict": given["strict"] or not given["count_tokens"],  # apfel refuses what does not fit
    }
    if not given["chat"]:
        own = _picked(given, "prompt", "messages", "schema", "code", "count_tokens")
        return respond_turn.run(
            Flags(**shared, **own, may_pause=False, piped_first=True), printer()
        )
    if not is_terminal(sys.stdin):
        raise OamError("usage", "--chat needs a terminal; oam chat also reads a pipe")
    from oam.cli.talking.chat import Chat, ChatFlags

    habits: Given = {"history_variable": "APFEL_HISTFILE", "leaving_words": ("quit", "exit")}
    return Chat(ChatFlags(**shared, **habits, **_picked(given, "context_status")), printer).run()


def _serve(given: Given) -> int:
    from oam.cli.serving import start as serve_start

    flags = serve_start.Flags(
        **_picked(given, *_MODEL, *_GUARDS, "mcp_timeout", "max_concurrent", "debug"),
        host=given["host"] or "127.0.0.1",
        port=11434 if given["port"] is None else given["port"],
        api_key=given["token"],
        log_level="debug" if given["debug"] else "warning" if given["quiet"] else "info",
        retries=given["retry"],
    )
    serve_start.start(flags, banner, default_model=MODEL, context=ContextPolicy())
    return 0


def _describe(given: Given) -> int:
    found = availability(given["model"], given["context_size"])
    report: Given = {"model": MODEL, "version": VERSION, "on_device": not is_remote(given["model"])}
    if isinstance(found, Unavailable):
        report |= {"available": False, "reason": found.message}
    else:
        report |= {"available": True, "variant": found.name, "context_size": found.context_size}
        report |= {"languages": ", ".join(found.languages)}
    rows = (f"{key.replace('_', ' ') + ':':14}{value}" for key, value in report.items())
    write(dumps(report) if given["output"] == "json" else "\n".join(rows))
    return 0


def _picked(given: Given, *names: str) -> Given:
    return {name: given[name] for name in names}
