"""The game's end of the connection: what is sent to it, and the calls that it has yet to answer."""

import asyncio
import copy
import itertools
from collections.abc import Iterable
from contextvars import ContextVar
from typing import Protocol

from oam.bridge.params import ClientTool
from oam.core.calls import ToolCall, ToolOutput
from oam.core.events import ToolCallCompleted
from oam.core.json import JSON, JSONObject, dumps
from oam.tools.tool import Tool

_INPUT_ENDED = "the client has closed its input"


class Outlet(Protocol):
    def send(self, message: JSONObject) -> None:
        """Never waits. Messages leave in this order."""

    async def drain(self) -> None:
        """Wait while too much is unsent."""


class Peer:
    def __init__(self, outlet: Outlet) -> None:
        self.outlet = outlet
        self.is_listening = True
        self._waiting: dict[str, asyncio.Future[ToolOutput]] = {}
        self._numbers = itertools.count(1)

    def send(self, **members: JSON) -> None:
        self.outlet.send({"jsonrpc": "2.0"} | members)

    def ask(self, params: JSONObject) -> tuple[str, asyncio.Future[ToolOutput]]:
        number = f"t-{next(self._numbers)}"
        self._waiting[number] = answer = asyncio.get_running_loop().create_future()
        answer.add_done_callback(lambda _: self._waiting.pop(number))
        self.send(id=number, method="tool/call", params=params)
        if not self.is_listening:
            answer.cancel()
        return number, answer

    def on_response(self, message: JSONObject) -> None:
        number = message.get("id")
        if isinstance(number, str) and (answer := self._waiting.get(number)) and not answer.done():
            answer.set_result(_output(message))

    def on_input_end(self) -> None:
        self.is_listening = False
        for answer in self._waiting.values():
            answer.cancel()


class Exchange:
    """One request while it runs: its events, and the calls that it makes to the game."""

    def __init__(self, peer: Peer, request_id: JSON) -> None:
        self.labels: JSONObject = {"requestId": request_id}
        self.event_method: str | None = None
        """Set if the request streams."""
        self.timeout_seconds: float = 0
        self._peer = peer
        self._abandoned: dict[str, JSONObject] = {}

    def about(self, **labels: JSON) -> None:
        self.labels = labels | self.labels

    async def emit(self, event: JSON) -> None:
        if self.event_method:
            self._peer.send(method=self.event_method, params=self.labels | {"event": event})
            if isinstance(event, ToolCallCompleted):
                self._cancel([event.record.call.id])
            await self._peer.outlet.drain()

    def finish(self) -> None:
        self._cancel([*self._abandoned])

    async def call(self, call: ToolCall, seconds: float | None, labels: JSONObject) -> ToolOutput:
        labels = self.labels | labels
        number, answer = self._peer.ask(labels | {"call": call})
        seconds = self.timeout_seconds if seconds is None else seconds
        reason = "the turn has ended"
        try:
            await asyncio.wait([answer], timeout=seconds or None)
            if answer.done() and not answer.cancelled():
                return answer.result()
            reason = _INPUT_ENDED if answer.done() else f"it timed out after {seconds:g} seconds"
            return ToolOutput.error(f"{call.name} gave no answer: {reason}")
        finally:
            if answer.cancel() or answer.cancelled():
                self._abandoned[call.id] = labels | {
                    "id": number,
                    "callId": call.id,
                    "reason": reason,
                }
                if not self.event_method:  # in a stream, the call's last event comes first
                    self._cancel([call.id])

    def _cancel(self, call_ids: Iterable[str]) -> None:
        for call_id in call_ids:
            if params := self._abandoned.pop(call_id, None):
                self._peer.send(method="tool/cancel", params=params)


current: ContextVar[Exchange] = ContextVar("exchange")


def connected(tools: Iterable[ClientTool], **labels: JSON) -> tuple[Tool, ...]:
    """The tools, made to call the game on behalf of whichever request runs them."""

    def connect(tool: ClientTool) -> Tool:
        async def run(call: ToolCall) -> ToolOutput:
            return await current.get().call(call, tool.timeout_seconds, labels)

        running = copy.copy(tool)
        running.run = run
        return running

    return tuple(map(connect, tools))


def _output(message: JSONObject) -> ToolOutput:
    if (error := message.get("error")) is not None:
        return ToolOutput.error(
            _text(error.get("message", error) if isinstance(error, dict) else error)
        )
    result = message.get("result")
    if not isinstance(result, dict) or "output" not in result:
        return ToolOutput(result)
    if result.get("isError") is True:
        return ToolOutput.error(_text(result["output"]))
    return ToolOutput(result["output"])


def _text(value: JSON) -> str:
    return value if isinstance(value, str) else dumps(value)
