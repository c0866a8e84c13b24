"""How a server is set up."""

from collections.abc import Mapping

from msgspec import Struct

from oam.agent.trimming import ContextPolicy
from oam.core.guard_names import GuardName
from oam.core.hosts import is_loopback
from oam.server.exchange import DEFAULT_MODEL
from oam.tools.tool import Tool

MAX_BODY_BYTES = 16 * 2**20
MAX_HEADER_BYTES = 64 * 2**10
MAX_QUEUED = 64
MAX_STOPS = 1024
MAX_TEXTS = 2048
"""To embed or to rerank, in one request."""
DELIVERY_SECONDS = 30
"""For a request to arrive, for an idle connection, and for a client that stops reading."""
STALL_SECONDS = 120
"""Without `timeout_seconds`, a completion fails after this long without progress."""
KEEP_ALIVE_SECONDS = 10


class Settings(Struct, frozen=True, kw_only=True):
    host: str = "127.0.0.1"
    port: int | None = 1976
    """None: no TCP listener."""
    socket: str | None = None
    model: str = ""
    """The name that the default model was opened by."""
    context_size: int | None = None
    """For each local model. None: as suits it."""
    permissive: bool = False
    instructions: str = ""
    tools: tuple[Tool, ...] = ()
    mcp_tools: tuple[Tool, ...] = ()
    """For requests that bring no tools of their own."""
    aliases: Mapping[str, str] = {}
    max_concurrent: int | None = None
    """None: as many as suit the model."""
    timeout_seconds: float | None = None
    token: str | None = None
    public_health: bool = False
    origins: tuple[str, ...] = ()
    """Allowed besides the loopback ones."""
    preflight_origins: tuple[str, ...] = ()
    """Allowed, and answered in a preflight even without `cors`."""
    allowed_hosts: tuple[str, ...] = ()
    """Names in the Host header, besides those of loopback and of containers."""
    cors: bool = False
    checks_origin: bool = True
    debug: bool = False
    default_model: str = DEFAULT_MODEL
    """The id that `/health` gives, and `/v1/models` lists first."""
    context: ContextPolicy | None = None
    """For requests that do not say how to trim. None: they are not trimmed."""
    guards: tuple[GuardName, ...] | None = None
    """None for those of the model's profile."""

    @property
    def is_exposed(self) -> bool:
        """Whether other machines can connect."""
        return self.port is not None and not is_loopback(self.host)

    @property
    def allows_every_origin(self) -> bool:
        return not self.checks_origin or "*" in (*self.origins, *self.preflight_origins)
