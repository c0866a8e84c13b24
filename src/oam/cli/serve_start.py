"""`oam serve`: from flags to a running server."""

import math
import secrets
import signal

from msgspec import Struct

from oam import __version__
from oam.cli.terminal import note, write
from oam.core.errors import OamError
from oam.core.json import well_formed
from oam.core.logs import log_to_stderr
from oam.models.absent import AbsentModel
from oam.models.choice import model_name, open_model
from oam.models.model import Model
from oam.server.listeners import address, listening
from oam.server.run import Server
from oam.server.settings import Settings
from oam.tools.definitions import load_tools
from oam.tools.tool import Tool, set_warnings

_DEFAULT_PORT = 1976


class Flags(Struct, frozen=True, kw_only=True):
    host: str
    port: int | None
    socket: str | None
    tools: str | None
    instructions: str
    api_key: str | None
    token_auto: bool
    public_health: bool
    allow_origin: tuple[str, ...]
    allowed_origins: str
    cors: bool
    no_origin_check: bool
    footgun: bool
    model_alias: tuple[str, ...]
    max_concurrent: int | None
    timeout: float | None
    log_level: str
    debug: bool
    model: str | None
    context_size: int | None
    permissive: bool


def start(flags: Flags) -> None:
    settings = _settings(flags)
    warnings = [*_checked_exposure(settings), *set_warnings(settings.tools)]
    log_to_stderr(flags.log_level)
    # Listen first: a taken port should not cost a download.
    with listening(settings) as sockets:
        model = _model(flags, warnings)

        def on_ready() -> None:
            window = f"{model.info.context_size} tokens of context"
            note(f"oam {__version__} serves {model.info.name}, with {window}")
            for warning in warnings:
                note(f"Warning: {warning}")
            if flags.token_auto:
                note(f"token: {settings.token}")
            for listener in sockets:
                write(address(listener))
            note(f"Listening on {' and '.join(map(address, sockets))}: ready")

        server = Server(model, settings, on_ready, is_available=not isinstance(model, AbsentModel))
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
            signal.signal(signal.SIGHUP, server.handle_exit)
        server.run(sockets)


def _settings(flags: Flags) -> Settings:
    if flags.api_key is not None and not flags.api_key.strip():
        raise OamError("usage", "--api-key is empty; is the variable that should hold it unset?")
    if flags.timeout is not None and math.isnan(flags.timeout):
        raise OamError("usage", "--timeout must be a number of seconds")
    origins = tuple(filter(None, map(str.strip, flags.allowed_origins.split(","))))
    for origin in (*origins, *flags.allow_origin):
        if origin not in ("*", "null") and "://" not in origin:
            raise OamError("usage", f"{origin!r} is not an origin; write it as https://{origin}")
    pairs = [well_formed(alias).partition("=") for alias in flags.model_alias]
    if not all(name and target for name, _, target in pairs):
        raise OamError("usage", "--model-alias takes NAME=system")
    return Settings(
        host=flags.host,
        port=_DEFAULT_PORT if flags.port is None and flags.socket is None else flags.port,
        socket=flags.socket,
        instructions=well_formed(flags.instructions),
        tools=() if flags.tools is None else _command_tools(flags.tools),
        aliases={name: target for name, _, target in pairs},
        max_concurrent=flags.max_concurrent,
        timeout_seconds=flags.timeout,
        token=secrets.token_urlsafe(24)
        if flags.token_auto
        else flags.api_key and flags.api_key.strip(),
        public_health=flags.public_health,
        origins=origins,
        preflight_origins=flags.allow_origin,
        cors=flags.cors or flags.footgun,
        checks_origin=not (flags.no_origin_check or flags.footgun),
        debug=flags.debug,
    )


def _command_tools(path: str) -> tuple[Tool, ...]:
    tools = load_tools(path)
    for tool in tools:
        if tool.run is None:
            raise tool.place.error(
                f"{tool.name!r} has no x-oam command, so the server cannot run it"
            )
    return tools


def _checked_exposure(settings: Settings) -> list[str]:
    """Warnings, or a refusal if strangers could run the server's commands."""
    warnings = []
    if settings.allows_every_origin:
        cause = "every origin is allowed" if settings.checks_origin else "the origin check is off"
        cause += " (--footgun)" if settings.cors and not settings.checks_origin else ""
        warnings.append(f"{cause}, so any web page can call this server")
    if settings.is_exposed and not settings.token:
        warnings.append(f"{settings.host} is open to other machines with NO token")
    if warnings and settings.tools and not settings.token:
        raise OamError(
            "usage", f"{warnings[0]}; with --tools, that needs --api-key or --token-auto"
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
