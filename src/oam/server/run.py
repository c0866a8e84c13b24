"""Runs the server until it is told to stop."""

import asyncio
import signal
import socket
from collections.abc import Callable
from types import FrameType

import uvicorn

from oam.models.model import Model, warm
from oam.models.pool import ModelFile
from oam.server.app import create_app
from oam.server.catalogue import Default
from oam.server.lender import Lender
from oam.server.protocol import StrictProtocol
from oam.server.settings import DELIVERY_SECONDS, Settings
from oam.tools.tool import Tool


class Server(uvicorn.Server):
    """A first signal lets running requests finish; a second Ctrl-C does not wait for them.

    Given the `file` of a local model, it closes `model` once it is warm, and leaves it to the pool.
    """

    def __init__(
        self,
        model: Model,
        settings: Settings,
        on_ready: Callable[[], None],
        *,
        is_available: bool = True,
        file: ModelFile | None = None,
    ) -> None:
        self._lender = Lender(model, file, settings)
        config = uvicorn.Config(
            create_app(self._lender, settings, is_available=is_available),
            http=StrictProtocol,
            loop="asyncio",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=DELIVERY_SECONDS,
        )
        super().__init__(config)
        self._model = model
        self._settings = settings
        self._on_ready = on_ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        tools = self._settings.tools + self._settings.mcp_tools
        # With some tool, so that the text which every request with tools begins with is read.
        with await self._lender.lend(Default()) as model:
            await warm(model, self._settings.instructions, tools or [Tool("warm")])
        if self._lender.default_file:
            self._model.close()
        await super().startup(sockets)
        self._on_ready()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # Unlike uvicorn's own, this does not raise the signal again: a clean stop exits 0.
        if self.should_exit and sig == signal.SIGINT and self.server_state.connections:
            asyncio.get_running_loop().call_soon_threadsafe(self._hang_up)
        self.should_exit = True

    def _hang_up(self) -> None:
        """Each request then ends as if its client had left, tools and all."""
        for connection in list(self.server_state.connections):
            connection.transport.abort()
