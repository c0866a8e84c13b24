"""Makes SIGTERM and SIGHUP unwind as Ctrl-C does, so that no tool's process is left."""

import signal
from types import FrameType

_received: list[int] = []


def unwind_on_stop() -> None:
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, _handle)


def interrupting_signal() -> int:
    """The one behind a `KeyboardInterrupt`."""
    return _received[-1] if _received else signal.SIGINT


def _handle(number: int, frame: FrameType | None) -> None:
    _received.append(number)
    interrupt = signal.getsignal(signal.SIGINT)
    (interrupt if callable(interrupt) else signal.default_int_handler)(signal.SIGINT, frame)
