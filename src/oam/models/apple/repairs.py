"""Mends the leaks, the crash and the lost messages of apple-fm-sdk 0.2.1, through its insides.

Later releases free some of these objects themselves, so nothing here applies to them.
"""

import threading
import time
from collections import deque
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import apple_fm_sdk as fm
from apple_fm_sdk import c_helpers, errors, session
from apple_fm_sdk.prompt import Attachment

from oam.core.json import JSONObject
from oam.models.apple.errors import translated

GRACE_SECONDS = 2.0
"""Native code may still use a callback or a tool for a moment after its work has ended."""

_lib = c_helpers.lib
_retired: deque[tuple[float, object]] = deque()
_open_streams: set[object] = set()
_lock = threading.Lock()
stream_watcher = threading.local()
"""Its `started`, if set, is given a function that ends the stream which this thread then opens."""


def _is_known_release() -> bool:
    with suppress(PackageNotFoundError):
        return version("apple-fm-sdk") == "0.2.1"  # its `__version__` is wrong
    return False


APPLY = _is_known_release()


def retire(*objects: object) -> None:
    """Keep these alive a little longer."""
    with _lock:
        _retired.append((time.monotonic(), objects))
        while _retired[0][0] < time.monotonic() - GRACE_SECONDS:
            _retired.popleft()


def free_retired() -> None:
    with _lock:
        if _retired:
            time.sleep(max(0, _retired[-1][0] + GRACE_SECONDS - time.monotonic()))
        _retired.clear()


@asynccontextmanager
async def transcript(document: JSONObject) -> AsyncIterator[Any]:
    """`from_dict` makes a native session that nothing owns."""
    with translated("invalid_request"):
        past = await fm.Transcript.from_dict(document)
    handle = past.session_ptr
    try:
        yield past
    finally:
        if APPLY:
            _lib.FMRelease(handle)


class Session(fm.LanguageModelSession):  # type: ignore[misc]
    """For one request. Frees its native prompt, and with it the images' files."""

    _prompt: Any = None

    def compose(self, prompt: list[Any]) -> None:
        """Ahead of the request: a stream would do it on a thread that loses errors, and hang."""
        if APPLY:
            self._prompt = _lib.FMComposedPromptInitialize()  # ours even if a part is refused
            for part in prompt:
                if isinstance(part, Attachment):
                    part.add_to_composed_prompt(self._prompt)
                else:
                    _lib.FMComposedPromptAddText(self._prompt, part.encode())

    def _composed_prompt_from_prompt(self, prompt: list[Any]) -> Any:
        return self._prompt or super()._composed_prompt_from_prompt(prompt)

    def free_prompt(self) -> None:
        if self._prompt:
            _lib.FMRelease(self._prompt)
            self._prompt = None


def _failure(status: int, content: Any, length: int) -> Exception:
    message = bytes(content[:length].data).decode(errors="replace") if length else None
    failure: Exception = errors._status_code_to_exception(status, message)
    return failure


class _HeldCallback(c_helpers.StreamingCallback):  # type: ignore[misc]
    """Lives until its last call. The SDK's own is collected first if a stream is left early."""

    def __init__(self) -> None:
        super().__init__()
        deliver: Callable[..., None] = self._callback  # type: ignore[has-type]

        def on_snapshot(status: int, content: Any, length: int, user: Any) -> None:
            if status:
                self.error = _failure(status, content, length)
                self.queue.put(None)
            elif length or content.data is None:  # an empty snapshot is not the end
                deliver(status, content, length, user)
            if status or content.data is None:
                retire(self)
                _open_streams.discard(self)

        self._callback = _lib.FMLanguageModelSessionResponseCallback(on_snapshot)
        _open_streams.add(self)
        started: Callable[[Callable[[], None]], None] | None = getattr(
            stream_watcher, "started", None
        )
        if started:
            started(lambda: self.queue.put(None))


def _on_response(status: int, content: Any, length: int, handle: Any) -> None:
    """As the SDK's own callback, but an error keeps its message."""
    if not status:
        c_helpers._session_callback(status, content, length, handle)
    elif future := c_helpers._safe_from_handle(handle):
        failure = _failure(status, content, length)
        with suppress(RuntimeError):  # the loop has closed
            future.get_loop().call_soon_threadsafe(
                lambda: future.done() or future.set_exception(failure)
            )


if APPLY:
    session.StreamingCallback = _HeldCallback
    session._session_callback = _lib.FMLanguageModelSessionResponseCallback(_on_response)
