"""`oam serve`: from flags to a running server."""

import re
import signal
import uuid
from collections.abc import Callable
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from oam import __version__
from oam.cli.console.questions import is_attended, typed_input
from oam.cli.console.terminal import note, write
from oam.cli.flags import checked_key
from oam.core.errors import OamError
from oam.core.guard_names import GuardName
from oam.core.json import well_formed
from oam.core.logs import log_to_stderr
from oam.models.absent import AbsentModel
from oam.models.choice import is_local, model_name, open_model
from oam.models.model import Model, ModelInfo
from oam.models.retrying import Retrying
from oam.server.catalogue import on_disk_or_404
from oam.server.listeners import address, listening
from oam.server.run import Server
from oam.server.settings import Settings
from oam.tools.approval import ToolRules, allowed_by_flag_only, check_patterns, gated
from oam.tools.definitions import load_tools
from oam.tools.mcp.toolset import McpTools
from oam.tools.tool import Tool, set_warnings

_DEFAULT_PORT = 1976
_HOST_NAME = re.compile(r"([\w.-]+|\[[0-9a-f:.]+\])(:\d{1,5})?", re.ASCII | re.IGNORECASE)


class Flags(Struct, frozen=True, kw_only=True):
    host: str
    port: int | None
    socket: str | None = None
    tools: str | None = None
    mcp: tuple[str, ...]
    mcp_token: str | None
    mcp_timeout: float | None
    allow_tool: tuple[str, ...]
    hide_tool: tuple[str, ...]
    guards: tuple[GuardName, ...] | None = None
    instructions: str = ""
    api_key: str | None
    token_auto: bool
    public_health: bool
    allow_origin: tuple[str, ...] = ()
    allow_host: tuple[str, ...] = ()
    allowed_origins: str
    cors: bool
    no_origin_check: bool
    footgun: bool
    model_alias: tuple[str, ...] = ()
    max_concurrent: int | None
    timeout: float | None = None
    log_level: str
    debug: bool
    model: str | None
    context_size: int | None
    permissive: bool
    retries: int | None = None


class Started(Struct, frozen=True):
    settings: Settings
    model: ModelInfo
    addresses: list[str]
    warnings: list[str]
    new_token: str | None


def _announce(started: Started) -> None:
    model = started.model
    note(f"oam {__version__} serves {model.name}, with {model.context_size} tokens of context")
    if model.tool_format:
        note(model.description)
    for warning in started.warnings:
        note(f"Warning: {warning}")
    if started.new_token:
        note(f"token: {started.new_token}")
    for listener in started.addresses:
        write(listener)
    note(f"Listening on {' and '.join(started.addresses)}: ready")


def start(flags: Flags, announce: Callable[[Started], None] = _announce, **fixed: Any) -> None:
    """`fixed` are settings that have no flag."""
    settings = replace(_settings(flags), **fixed)
    warnings = _checked_exposure(settings, has_tools=bool(settings.tools or flags.mcp))
    log_to_stderr(flags.log_level)
    # Listen first: a taken port should not cost a download.
    with (
        listening(settings) as sockets,
        McpTools(
            *flags.mcp,
            token=flags.mcp_token,
            timeout_seconds=flags.mcp_timeout,
            taken=[tool.name for tool in settings.tools],
            ask_input=typed_input if is_attended() else None,
        ) as mcp,
    ):
        for line in mcp.summary:
            note(f"mcp: {line}")
        settings = _with_tools(settings, tuple(mcp), flags)
        warnings += [*mcp.warnings, *_tool_warnings([*settings.tools, *settings.mcp_tools])]
        model = _model(flags, warnings)
        new_token = settings.token if flags.token_auto else None
        started = Started(settings, model.info, [*map(address, sockets)], warnings, new_token)
        is_available = not isinstance(model, AbsentModel)
        model = Retrying(model, flags.retries) if flags.retries else model
        file = on_disk_or_404(settings.model) if is_local(flags.model) else None
        server = Server(
            model, settings, lambda: announce(started), is_available=is_available, file=file
        )
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal.SIGHUP, server.handle_exit)
        server.run(sockets)


def _settings(flags: Flags) -> Settings:
    key = checked_key(flags.api_key)
    origins = tuple(filter(None, map(str.strip, flags.allowed_origins.split(","))))
    for origin in (*origins, *flags.allow_origin):
        if origin not in ("*", "null") and "://" not in origin:
            raise OamError("usage", f"{origin!r} is not an origin; write it as https://{origin}")
    for name in flags.allow_host:
        if not _HOST_NAME.fullmatch(name):
            raise OamError("usage", f"--allow-host takes one name, such as box.lan, not {name!r}")
    pairs = [well_formed(alias).partition("=") for alias in flags.model_alias]
    if not all(name and target for name, _, target in pairs):
        raise OamError("usage", "--model-alias takes NAME=MODEL")
    return Settings(
        host=flags.host,
        port=_DEFAULT_PORT if flags.port is None and flags.socket is None else flags.port,
        socket=flags.socket,
        model=model_name(flags.model),
        context_size=flags.context_size,
        permissive=flags.permissive,
        instructions=well_formed(flags.instructions),
        tools=() if flags.tools is None else _command_tools(flags.tools),
        aliases={name: target for name, _, target in pairs},
        max_concurrent=flags.max_concurrent,
        timeout_seconds=flags.timeout,
        token=str(uuid.uuid4()) if flags.token_auto else key,
        public_health=flags.public_health,
        origins=origins,
        preflight_origins=flags.allow_origin,
        allowed_hosts=flags.allow_host,
        cors=flags.cors or flags.footgun,
        checks_origin=not (flags.no_origin_check or flags.footgun),
        debug=flags.debug,
        guards=flags.guards,
    )


def _command_tools(path: str) -> tuple[Tool, ...]:
    tools = load_tools(path)
    for tool in tools:
        if tool.run is None:
            raise tool.place.error(
                f"{tool.name!r} has no x-oam command, so the server cannot run it"
            )
    return tools


def _with_tools(settings: Settings, mcp_tools: tuple[Tool, ...], flags: Flags) -> Settings:
    tools = [*settings.tools, *mcp_tools]
    check_patterns("--allow-tool", flags.allow_tool, tools)
    check_patterns("--hide-tool", flags.hide_tool, tools)
    rules = ToolRules(allowed=flags.allow_tool, hidden=flags.hide_tool)
    return replace(
        settings,
        tools=gated(rules.applied(settings.tools), allowed_by_flag_only),
        mcp_tools=gated(rules.applied(mcp_tools), allowed_by_flag_only),
    )


def _tool_warnings(tools: list[Tool]) -> list[str]:
    warnings = set_warnings(tools)
    if barred := ", ".join(tool.name for tool in tools if tool.risk == "destructive"):
        warnings.append(
            f"these tools need approval, and will not run without --allow-tool: {barred}"
        )
    return warnings


def _checked_exposure(settings: Settings, *, has_tools: bool) -> list[str]:
    """Warnings, or a refusal if strangers could run the server's commands."""
    warnings = []
    if settings.allows_every_origin:
        cause = "every origin is allowed" if settings.checks_origin else "the origin check is off"
        cause += " (--footgun)" if settings.cors and not settings.checks_origin else ""
        warnings.append(f"{cause}, so any web page can call this server")
    if settings.is_exposed and not settings.token:
        warnings.append(f"{settings.host} is open to other machines with NO token")
    if warnings and has_tools and not settings.token:
        raise OamError(
            "usage", f"{warnings[0]}; with --tools or --mcp, that needs --token or --token-auto"
        )
    return warnings


def _model(flags: Flags, warnings: list[str]) -> Model:
    try:
        return open_model(flags.model, context_size=flags.context_size, permissive=flags.permissive)
    except OamError as error:
        # Apple's model is the system's to switch on, so its absence is a state to report.
        if error.code != "model_unavailable" or model_name(flags.model) != "apple":
            raise
        warnings.append(f"{error.message}; every completion will get 503")
        return AbsentModel("apple", error.message)
