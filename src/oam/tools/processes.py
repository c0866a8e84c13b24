"""A child process in a group of its own, so that nothing that it starts outlives it."""

import asyncio
import os
import signal
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import cast

_BRIEF_SECONDS = 0.5


class Child(asyncio.SubprocessProtocol):
    def __init__(self) -> None:
        future = asyncio.get_running_loop().create_future
        self.exited: asyncio.Future[None] = future()
        self.closed: asyncio.Future[None] = future()
        """It has exited, and nothing holds its pipes open."""

    async def start(self, argv: Sequence[str], cwd: str | None, env: Mapping[str, str]) -> None:
        starting = asyncio.create_task(self._start(argv, cwd, env))
        try:
            await asyncio.shield(starting)
        except asyncio.CancelledError:
            # asyncio itself would kill the child alone, and wait for ever on what that has started.
            with suppress(OSError, ValueError):
                await starting
                await self.end(_BRIEF_SECONDS)
            raise

    async def _start(self, argv: Sequence[str], cwd: str | None, env: Mapping[str, str]) -> None:
        self.process, _ = await asyncio.get_running_loop().subprocess_exec(
            lambda: self,
            *argv,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            cwd=cwd,
            env=env,
            start_new_session=True,
        )
        self.stdin = cast(asyncio.WriteTransport, self.process.get_pipe_transport(0))

    async def end(self, grace_seconds: float) -> None:
        """SIGTERM to the whole group, then SIGKILL for whatever outlasts the grace."""
        try:
            self._signal(signal.SIGTERM)
            await asyncio.wait([self.closed], timeout=grace_seconds)
        finally:
            self._signal(signal.SIGKILL)
            try:
                await asyncio.wait([self.exited], timeout=grace_seconds)
            finally:
                self.process.close()

    def _signal(self, number: signal.Signals) -> None:
        with suppress(ProcessLookupError, PermissionError):  # macOS: a group of zombies
            os.killpg(self.process.get_pid(), number)

    def process_exited(self) -> None:
        self.exited.set_result(None)

    def connection_lost(self, exc: Exception | None) -> None:
        self.closed.set_result(None)
